"""Settings in YAML files."""

import codecs
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import yaml

from adaptlam.errors import InputError
from adaptlam.settings.fields import MINARI_ID, ON_SERVER
from adaptlam.settings.groups import NO_HISTORY
from adaptlam.settings.plant import SIMULATOR
from adaptlam.settings.spec import Spec

MAX_BYTES, MAX_DEPTH = 2**20, 20
# PyYAML lets Python's own errors out of a value that does not fit its tag, such as a 13th month.
_NOT_YAML = (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, OverflowError)


class _TooLarge(yaml.YAMLError):
    pass


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._open = 0
        self._extents: dict[int, tuple[int, int]] = {}
        """Each finished node's size and depth, were its aliases written out."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias = self.check_event(yaml.AliasEvent)
        self._check(0, self._open)
        self._open += 1
        node: Any = super().compose_node(parent, index)
        self._open -= 1
        if not is_alias:
            self._extents[id(node)] = self._extent(node)
        # Aliases of aliases make a short file stand for billions of values. A node that is not
        # finished yet holds itself.
        self._check(*self._extents.get(id(node), (0, MAX_DEPTH + 1)))
        return node

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 1, 0
        is_mapping = isinstance(node, yaml.MappingNode)
        inner = [self._extents[id(n)] for n in (chain(*node.value) if is_mapping else node.value)]
        return 1 + sum(size for size, _ in inner), 1 + max((depth for _, depth in inner), default=0)

    def _check(self, size: int, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise _TooLarge(f"nests over {MAX_DEPTH} levels deep, the limit. Nest it less")
        if size > MAX_BYTES:
            raise _TooLarge("is over 1 MiB with its aliases written out, the limit. Use fewer")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        # PyYAML would keep the last of two equal keys without a word.
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        for key, count in keys.items():
            if count > 1:
                raise yaml.YAMLError(f"'{key}' is set twice")
        return super().construct_mapping(node, deep)


def parse_value(text: str) -> Any:
    """The value that a piece of a command line stands for: a number, a list, a flag or text."""
    try:
        return _numbers_restored(yaml.load(text, _Loader))
    except _TooLarge as error:
        raise InputError(f"The value that starts {text[:20]!r} {error}.") from None
    except _NOT_YAML:
        return text


def _numbers_restored(value: Any) -> Any:
    """PyYAML reads 5e-4 as text."""
    if isinstance(value, list):
        return [_numbers_restored(item) for item in value]
    if isinstance(value, dict):
        return {key: _numbers_restored(item) for key, item in value.items()}
    if isinstance(value, str) and "e" in value.lower() and value[-1].isdigit():
        try:
            return float(value)
        except ValueError:
            pass
    return value


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MiB, too large for settings. Name a YAML file.")
    try:
        # YAML is in UTF-8 unless a byte-order mark says otherwise.
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
        values = yaml.load(_as_meant(text), _Loader)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except _TooLarge as error:
        raise InputError(f"{path} {error}.") from None
    except _NOT_YAML as error:
        raise InputError(f"{path} is not valid YAML: {_reason(error)}. Mend the file.") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no settings. Write one 'name: value' on each line.")
    return values


def _as_meant(text: str) -> str:
    """Without what a web page or an editor adds. Lines keep their numbers."""
    text = re.sub(r"\r\n?", "\n", text)
    text = re.sub(r"(?m)^```\w* *$", "", text)
    # No-break spaces in the indentation and after a key, but not within a value.
    text = re.sub(r"(?m)^[ \xa0]*(?:[\w.-]+[ \xa0]*:|-)?[ \xa0]*", _with_plain_spaces, text)
    text = re.sub(r"(?m)^([ \t]*[\w.-]+:)\t+", r"\1 ", text)
    text = "\n".join(line.rstrip(" \t\xa0") for line in text.split("\n"))
    # A tab is one level of indentation, which is certain only if spaces make no deeper one.
    if len(indents := set(re.findall(r"(?m)^ +(?=[^\s#])", text))) <= 1:
        level = min(indents, default="  ")[:MAX_DEPTH]
        text = re.sub(r"(?m)^\t+", lambda tabs: level * len(tabs[0]), text)
    return text


def _with_plain_spaces(match: re.Match[str]) -> str:
    return match[0].replace("\xa0", " ")


def _reason(error: Exception) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return " ".join(str(error).split())[:200]
    line = error.problem_mark.line + 1
    if "'\\t'" in str(error.problem):
        return f"line {line} has a tab, and YAML indents with spaces"
    return f"{str(error.problem)[:200]} in line {line}"


def read_options(path: Path) -> dict[str, Any]:
    """The settings in a file. Its paths are relative to the file."""
    options = read_mapping(path)
    options |= _with_paths(options, path.parent, lambda given: path.parent / given)
    for key in options.keys() & Spec.model_fields.keys():
        options[key] = _as_listed(key, options[key])
    for key in options.keys() & {"env_args", "source_args"}:
        options[key] = _numbers_restored(options[key])
    return options


def _as_listed(key: str, value: Any) -> Any:
    """The choice that a word such as 'IQL' stands for, where a setting has a list of them."""
    if not isinstance(value, str):
        return value
    word = unicodedata.normalize("NFKC", value).strip("‘’“”. ").lower()
    # The methods are listed where they are defined, not in the settings.
    listed = key == "method" or word in _choices(Spec.model_fields[key].annotation)
    return word if listed else value


def _choices(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def dump(spec: Spec) -> str:
    """Every setting, as a file that `tune` accepts from any folder."""
    values = spec.model_dump(mode="json")
    values |= _with_paths(values, Path(), Path.resolve)
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _with_paths(
    options: dict[str, Any], folder: Path, place: Callable[[Path], Path]
) -> dict[str, Any]:
    """The settings that can hold paths, with `place` applied to each path."""

    def is_path(key: str, text: Any) -> bool:
        if not isinstance(text, str) or text.startswith((ON_SERVER, SIMULATOR)):
            return False
        if key == "history":
            return text.lower() != NO_HISTORY
        return not re.fullmatch(MINARI_ID, text) or (folder / text).exists()

    def placed(key: str, text: Any) -> Any:
        return str(place(Path(text).expanduser())) if is_path(key, text) else text

    found = {
        key: placed(key, options[key]) for key in options.keys() & {"target", "source", "history"}
    }
    for key in ("target", "source"):
        if isinstance(found.get(key), list):
            found[key] = [placed(key, text) for text in found[key]]
    return found

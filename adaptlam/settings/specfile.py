"""Settings in YAML files."""

import re
from collections import Counter
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import yaml

from adaptlam.errors import InputError
from adaptlam.settings.fields import MINARI_ID, ON_SERVER
from adaptlam.settings.groups import NO_HISTORY
from adaptlam.settings.spec import Spec

MAX_BYTES, MAX_ALIASES = 2**20, 20


class _Loader(yaml.SafeLoader):
    _aliases = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Aliases of aliases make a short file stand for billions of values.
        self._aliases += self.check_event(yaml.AliasEvent)
        if self._aliases > MAX_ALIASES:
            raise yaml.YAMLError(f"it has over {MAX_ALIASES} aliases, the limit")
        return super().compose_node(parent, index)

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
        return _numbers_restored(yaml.safe_load(text))
    except yaml.YAMLError:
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
        values = yaml.load(content, _Loader) if len(content) <= MAX_BYTES else None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        reason = " ".join(str(error).replace('"<byte string>"', "the file").split())
        raise InputError(f"{path} is not valid YAML in UTF-8: {reason}. Mend the file.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MiB, too large for settings. Name a YAML file.")
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no settings. Write one 'name: value' on each line.")
    return values


def read_options(path: Path) -> dict[str, Any]:
    """The settings in a file. Its paths are relative to the file."""
    options = read_mapping(path)
    options |= _with_paths(options, path.parent, lambda given: path.parent / given)
    if "env_args" in options:
        options["env_args"] = _numbers_restored(options["env_args"])
    return options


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
        if not isinstance(text, str) or text.startswith(ON_SERVER):
            return False
        if key == "history":
            return text.lower() != NO_HISTORY
        return not re.fullmatch(MINARI_ID, text) or (folder / text).exists()

    def placed(key: str, text: Any) -> Any:
        return str(place(Path(text).expanduser())) if is_path(key, text) else text

    found = {
        key: placed(key, options[key]) for key in options.keys() & {"target", "source", "history"}
    }
    if isinstance(found.get("source"), list):
        found["source"] = [placed("source", text) for text in found["source"]]
    return found

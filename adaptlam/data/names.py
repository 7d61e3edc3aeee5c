"""The names of a vector's columns: flattening nested observations, and matching two sets.

A part of a Dict is named by its key and a part of a Tuple by its place, joined by dots. `pos[1]`
is an element of a part, and `gear=2` is 1 where the discrete part `gear` is 2 and otherwise 0.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from adaptlam.data import checks
from adaptlam.errors import InputError

Names = tuple[str, ...]
Choices = Mapping[str, range]
"""The values that each discrete column can take."""


def plain(name: str) -> str:
    """`Pos[0]`, `pos.0` and `pos_0` are one name."""
    folded = unicodedata.normalize("NFC", name.casefold())
    return re.sub(r"(?:(?!=-?\d)(?<!=)[\W_])+", "_", folded).strip("_")


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The parts of nested dicts and tuples, with keys in sorted order."""
    if not isinstance(tree, Mapping | tuple):
        yield path, tree
        return
    for key in sorted(tree, key=str) if isinstance(tree, Mapping) else range(len(tree)):
        yield from leaves(tree[key], f"{path}.{key}" if path else str(key))


def elements(path: str, size: int) -> list[str]:
    return [path] if size == 1 else [f"{path}[{index}]" for index in range(size)]


def choices(path: str, starts: Any, sizes: Any) -> dict[str, range]:
    """Those of a Discrete or MultiDiscrete part."""
    counts = np.ravel(sizes).tolist()
    checks.categories("observation_space", np.array([sum(counts) - 1]), "use a Box")
    firsts = np.broadcast_to(np.ravel(starts), len(counts)).tolist()
    ranges = (range(first, first + count) for first, count in zip(firsts, counts, strict=True))
    return dict(zip(elements(path, len(counts)), ranges, strict=True))


def flatten(
    parts: Mapping[str, np.ndarray], one_hot: Choices | None = None
) -> tuple[np.ndarray, Names]:
    """Parts `[N, ...]` side by side as float32 `[N, D]`, with some columns one-hot."""
    pieces, names, one_hot = [], list[str](), one_hot or {}
    for path, part in parts.items():
        if part.ndim > 2 and math.prod(part.shape[1:]) >= 32 * 32 and part.dtype == np.uint8:
            raise InputError(
                f"The observation's part '{path}' is an image, and parts must be vectors. "
                "Store the image alone as the observation, or leave it out."
            )
        table = part.reshape(len(part), -1)
        for name, column in zip(elements(path, table.shape[1]), table.T, strict=True):
            if name in one_hot:
                pieces += [column == value for value in one_hot[name]]
                names += [f"{name}={value}" for value in one_hot[name]]
            else:
                pieces.append(column)
                names.append(name)
    # Filling rows and transposing once is several times faster than filling columns.
    return np.ascontiguousarray(np.stack(pieces, dtype=np.float32).T), tuple(names)


def pick(observation: Any, names: Names) -> np.ndarray:
    """The named columns `[D]` of one nested observation."""
    given: dict[str, Any] = {}
    for path, part in leaves(observation):
        values = np.ravel(part)
        given |= dict(zip(map(plain, elements(path, len(values))), values, strict=True))
    row = []
    for name in names:
        part, _, choice = name.rpartition("=")
        if plain(name) in given:
            row.append(given[plain(name)])
        elif part and plain(part) in given and re.fullmatch(r"-?\d+", choice):
            row.append(given[plain(part)] == int(choice))
        else:
            raise InputError(f"The observation has no '{name}'. It needs {listed(names)}.")
    return np.array(row)


def are_numbers(names: Names) -> bool:
    """Such names say only where a column stands."""
    return all(plain(name).isdecimal() for name in names)


def order(names: Names, wanted: Names) -> list[int] | None:
    """Where each of `wanted` is in `names`, or None unless both have the same ones."""
    places = {plain(name): place for place, name in enumerate(names)}
    if len(places) < len(names) or sorted(places) != sorted(map(plain, wanted)):
        return None
    return [places[plain(name)] for name in wanted]


def listed(names: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + rest

"""Loading and saving datasets."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from adaptlam.data import containers, flat, gen_dgrl, native, splits, stable_baselines
from adaptlam.data.levels import parse_levels
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.spec import ActionKind

Dataset = str | os.PathLike[str] | Transitions | Mapping[str, Any]


def load(
    data: Dataset,
    *,
    action_kind: ActionKind | None = None,
    size: int | None = None,
    levels: str | int | None = None,
    seed: int = 0,
) -> Transitions:
    """Read and check a dataset: a file, a gen_dgrl folder, or a dict of arrays.

    `action_kind` overrides the inference of discrete or continuous actions. `size` cuts the data
    to that many transitions, drawing episodes with `seed`. `levels`, such as "100-199", filters
    a gen_dgrl dataset.
    """
    return load_as("data", data, action_kind, size, levels, seed)


def load_as(
    role: str,
    data: Dataset,
    action_kind: ActionKind | None,
    size: int | None,
    levels: str | int | None,
    seed: int,
    by_role: bool = False,
) -> Transitions:
    """`load`, where messages call a dataset by its `role` if asked to or if it has no name."""
    if action_kind not in (None, "discrete", "continuous"):
        raise InputError(f"action_kind cannot be {action_kind!r}: use discrete or continuous.")
    if size is not None and size < 1:
        raise InputError(f"size cannot be {size}: ask for 1 or more transitions.")
    path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
    name = data.name if isinstance(data, Transitions) else str(data) if path else role
    name = role if by_role else name
    try:
        if path and gen_dgrl.matches(path):
            data = gen_dgrl.read(path, None if levels is None else parse_levels(levels), size, seed)
        elif levels is not None:
            raise InputError("Only gen_dgrl datasets record levels. Leave the level filter out.")
        elif path:
            with containers.open_arrays(path) as arrays:
                data = _read(arrays, action_kind)
        elif isinstance(data, Mapping):
            data = _read(data, action_kind)
        if not isinstance(data, Transitions):
            raise InputError(
                f"A {type(data).__name__} is not a dataset. Give a path or a dict of arrays."
            )
        if action_kind not in (None, data.action_kind):
            data = _read(native.to_arrays(data), action_kind)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    data = replace(data, name=name)
    return splits.cut(data, size, seed) if size and size != len(data) else data


def _read(arrays: Mapping[str, Any], action_kind: ActionKind | None) -> Transitions:
    for layout in (native, stable_baselines):
        if layout.matches(arrays):
            return layout.read(arrays, action_kind)
    return flat.read(arrays, action_kind)


def save(data: Transitions, path: Path) -> None:
    """Write a new npz or HDF5 file."""
    containers.check_writable(path)
    containers.write_arrays(path, native.to_arrays(data))

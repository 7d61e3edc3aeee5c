"""Loading and saving datasets."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from adaptlam.data import containers, flat, native, stable_baselines
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.spec import ActionKind

Dataset = str | os.PathLike[str] | Transitions | Mapping[str, Any]


def load(data: Dataset, *, action_kind: ActionKind | None = None) -> Transitions:
    """Read and check a dataset: an npz or HDF5 file, or a dict of arrays.

    `action_kind` overrides the inference of discrete or continuous actions.
    """
    return load_as("data", data, action_kind)


def load_as(role: str, data: Dataset, action_kind: ActionKind | None) -> Transitions:
    """`load`, where messages call a dataset that has no file name by its `role`."""
    if action_kind not in (None, "discrete", "continuous"):
        raise InputError(f"action_kind cannot be {action_kind!r}: use discrete or continuous.")
    if isinstance(data, Transitions):
        if action_kind in (None, data.action_kind):
            return data
        data = native.to_arrays(data)
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else role
    try:
        if isinstance(data, Mapping):
            return replace(_read(data, action_kind), name=name)
        if not isinstance(data, str | os.PathLike):
            raise InputError(
                f"A {type(data).__name__} is not a dataset. Give a path or a dict of arrays."
            )
        with containers.open_arrays(Path(data).expanduser()) as arrays:
            return replace(_read(arrays, action_kind), name=name)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _read(arrays: Mapping[str, Any], action_kind: ActionKind | None) -> Transitions:
    for layout in (native, stable_baselines):
        if layout.matches(arrays):
            return layout.read(arrays, action_kind)
    return flat.read(arrays, action_kind)


def save(data: Transitions, path: Path) -> None:
    """Write a new npz or HDF5 file."""
    containers.check_writable(path)
    containers.write_arrays(path, native.to_arrays(data))

"""Loading a dataset in any format, and saving one."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from adaptlam.data import columnar, containers, splits
from adaptlam.data.budget import Budget
from adaptlam.data.formats import (
    d3rlpy,
    exorl,
    flat,
    gen_dgrl,
    imitation,
    lerobot,
    minari,
    native,
    rllib,
    robomimic,
    stable_baselines,
    table,
)
from adaptlam.data.levels import parse_levels
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError, printable
from adaptlam.settings.data import ReadSettings
from adaptlam.settings.fields import ActionKind

Dataset: TypeAlias = Any
"""Whatever `load` takes. Most of those types belong to packages that need not be installed."""

# Layouts of arrays whose names are fixed. In any other, the names have to give the roles.
LAYOUTS = (native, minari, d3rlpy, imitation, stable_baselines)
_OTHER_FILES = {
    b"\x80": f"It is a pickle, which is never loaded. {containers.CONVERT_PICKLE}",
    b"\x93NUMPY": "It is a single array. Save the dataset's arrays together with numpy.savez.",
    b"\xd0\xcf\x11\xe0": "It is an Excel workbook. Save the sheet as CSV.",
    columnar.ARROW: "It is a lone Arrow file. Save it as Parquet.",
}
_UNKNOWN_FILE = (
    "It is in no known format. Save it as npz, HDF5, CSV or Parquet. If it is text in UTF-16 with "
    "no byte-order mark, pass --encoding utf-16-le."
)


@dataclass(frozen=True)
class Reading:
    """The arguments of `load`."""

    settings: ReadSettings = field(default_factory=ReadSettings)
    size: int | None = None
    levels: str | int | None = None
    seed: int = 0


def load(
    data: Dataset,
    *,
    action_kind: ActionKind | None = None,
    columns: str | Mapping[str, Any] | None = None,
    size: int | None = None,
    levels: str | int | None = None,
    seed: int = 0,
    encoding: str | None = None,
) -> Transitions:
    """Read and check a dataset.

    `data` is a path, a local Minari id, a dict of arrays, a DataFrame, a Minari dataset or a
    d3rlpy buffer. `action_kind` overrides the inference of discrete or continuous actions, and
    `columns` says which columns or arrays are what. `size` cuts the data to that many
    transitions, drawing episodes with `seed`. `levels`, such as "100-199", filters gen_dgrl data.
    `encoding`, such as "cp1252", is that of a text file which is not in UTF-8.
    """
    if size is not None and size < 1:
        raise InputError(f"size cannot be {size}: ask for 1 or more transitions.")
    given = {"action_kind": action_kind, "columns": columns or {}, "encoding": encoding}
    return load_as("data", data, Reading(ReadSettings.checked(given), size, levels, seed))


def load_as(role: str, data: Dataset, how: Reading, by_role: bool = False) -> Transitions:
    """`load`, where messages call a dataset by its `role` if asked to or if it has no name."""
    is_path = isinstance(data, str | os.PathLike)
    name = data.name if isinstance(data, Transitions) else str(data) if is_path else role
    name = role if by_role else printable(name)
    try:
        found = _from_path(data, how) if is_path else _from_object(data, how)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except MemoryError:
        raise InputError(f"{name}: It does not fit in memory. Save a part of it.") from None
    found = replace(found, name=name).with_placeholders_marked()
    return splits.cut(found, how.size, how.seed) if how.size and how.size != len(found) else found


def check_format(path: Path, encoding: str | None = None) -> None:
    """Refuse a file that no reader would take, by its first bytes."""
    if containers.matches(path) or table.matches(path, encoding) or gen_dgrl.matches(path):
        return
    start = containers.head(path)
    known = (what for mark, what in _OTHER_FILES.items() if start.startswith(mark))
    raise InputError(next(known, _UNKNOWN_FILE))


def _from_path(given: str | os.PathLike[str], how: Reading) -> Transitions:
    path = Path(given).expanduser()
    if not os.path.lexists(path):
        path = minari.local_dataset(str(given)) or path
    if not path.is_dir():
        check_format(path, how.settings.encoding)
    if (read := _reader(path, how)) is None:
        levels = None if how.levels is None else parse_levels(how.levels)
        data = gen_dgrl.read(path, levels, how.size, how.seed)
        return _from_object(data, replace(how, levels=None))
    _refuse_levels(how)
    return read()


def _reader(path: Path, how: Reading) -> Callable[[], Transitions] | None:
    """What reads this file or folder, unless only gen_dgrl is left."""
    kind = how.settings.action_kind
    if folder := minari.data_folder(path):
        return partial(minari.read_folder, folder, kind)
    if not path.is_dir():
        if containers.matches(path):
            return partial(_from_file_of_arrays, path, how)
        if table.matches(path, how.settings.encoding):
            return partial(table.read, path, how.settings.columns, kind, how.settings.encoding)
    elif lerobot.matches(path):
        return partial(lerobot.read, path, kind, how.settings.columns)
    elif gen_dgrl.has_episodes(path):
        return None
    elif files := exorl.episode_files(path):
        return partial(exorl.read, files, kind)
    elif files := rllib.recordings(path):
        return partial(rllib.read, files, kind, how.settings.columns, how.settings.encoding)
    return None


def _from_file_of_arrays(path: Path, how: Reading) -> Transitions:
    with containers.open_arrays(path, Budget()) as arrays:
        return _from_arrays(arrays, how)


def _from_object(data: Any, how: Reading) -> Transitions:
    _refuse_levels(how)
    kind = how.settings.action_kind
    if isinstance(data, Transitions):
        same = kind in (None, data.action_kind)
        return data if same else native.read(native.to_arrays(data), kind)
    if isinstance(data, Mapping):
        return _from_arrays(data, how)
    if minari.is_dataset(data):
        return minari.read_dataset(data, kind)
    if d3rlpy.is_buffer(data):
        return d3rlpy.read_buffer(data, kind)
    if table.is_frame(data):
        return table.read_frame(data, how.settings.columns, kind)
    raise InputError(
        f"A {type(data).__name__} is not a dataset. Give a path, a dict of arrays, a DataFrame, "
        "a Minari dataset or a d3rlpy buffer."
    )


def _from_arrays(arrays: Mapping[str, Any], how: Reading) -> Transitions:
    for layout in LAYOUTS:
        if layout.matches(arrays):
            return layout.read(arrays, how.settings.action_kind)
    read = robomimic.read if robomimic.matches(arrays) else flat.read
    return read(arrays, how.settings.action_kind, how.settings.columns)


def _refuse_levels(how: Reading) -> None:
    if how.levels is not None:
        raise InputError("Only gen_dgrl datasets record levels. Leave the level filter out.")


def save(data: Transitions, path: Path) -> None:
    """Write a new npz or HDF5 file."""
    containers.check_writable(path)
    containers.write_arrays(path, native.to_arrays(data))

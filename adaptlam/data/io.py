"""Loading a dataset in any format, and saving one."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from adaptlam.data import checks, columnar, containers, episodes, names, parts, resampling, splits
from adaptlam.data.budget import Budget
from adaptlam.data.formats import (
    d3rlpy,
    exorl,
    flat,
    gen_dgrl,
    groups,
    imitation,
    lerobot,
    minari,
    native,
    rllib,
    stable_baselines,
    table,
)
from adaptlam.data.levels import parse_levels
from adaptlam.data.matching import with_stated_actions
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError, printable
from adaptlam.settings.data import ReadSettings

Dataset: TypeAlias = Any
"""Whatever `load` takes. Most of those types belong to packages that need not be installed."""

# Layouts of arrays that their names show. Any other has a row for each step.
LAYOUTS = (native, minari, d3rlpy, imitation, stable_baselines, groups)
_OTHER_FILES = {
    b"\x80": f"It is a pickle, which is never loaded. {containers.CONVERT_PICKLE}",
    b"\x93NUMPY": "It is a single array. Save the dataset's arrays together with numpy.savez.",
    b"\xd0\xcf\x11\xe0": "It is an Excel workbook. Save the sheet as CSV.",
    columnar.ARROW: "It is a lone Arrow file. Save it as Parquet.",
}
_UNKNOWN_FILE = (
    "It is in no known format. Save it as npz, HDF5, MAT, CSV or Parquet. If it is text in UTF-16 "
    "with no byte-order mark, pass --encoding utf-16-le."
)


@dataclass(frozen=True)
class Reading:
    """The arguments of `load`."""

    settings: ReadSettings = field(default_factory=ReadSettings)
    size: int | None = None
    levels: str | int | None = None
    seed: int = 0
    by_role: bool = False
    """Paths would mean nothing to the user, so messages call a dataset by its role."""


def load(
    data: Dataset,
    *,
    size: int | None = None,
    levels: str | int | None = None,
    seed: int = 0,
    **settings: Any,
) -> Transitions:
    """Read and check a dataset.

    Args:
        data: A file, folder or glob, a local Minari id, a dict of arrays, a DataFrame, a Minari
            dataset or a d3rlpy buffer. A list of those is one dataset.
        size: Cut the data to this many transitions, drawing episodes with `seed`.
        levels: Those of gen_dgrl data to keep, such as "100-199".
        settings: `columns`, `encoding`, `header`, `tags`, `date_format`, `period`, `max_gap`,
            `resample`, `bad_readings`, `bad_values`, `action_kind`, `action_bounds` and
            `action_scale`, as docs/data.md describes them.
    """
    given = ReadSettings.checked({k: v for k, v in settings.items() if v is not None})
    return with_stated_actions(load_as("data", data, Reading(given, size, levels, seed)), (), given)


def load_as(role: str, data: Dataset, how: Reading) -> Transitions:
    """One dataset of a job, which `matched_sources` then checks against the others.

    Messages call it by its `role` if asked to or if it has no name.
    """
    if how.size is not None and how.size < 1:
        raise InputError(f"size cannot be {how.size}: ask for 1 or more transitions.")
    name = role if how.by_role else _name(data, role)
    try:
        with checks.within(name):
            found = replace(_read(data, how), name=name).with_placeholders_marked()
    except MemoryError:
        raise InputError(f"{name}: It does not fit in memory. Save a part of it.") from None
    return splits.cut(found, how.size, how.seed) if how.size and how.size != len(found) else found


def check_format(path: Path, encoding: str | None = None) -> None:
    """Refuse a file that no reader would take, by its first bytes."""
    if containers.matches(path) or table.matches(path, encoding) or gen_dgrl.matches(path):
        return
    start = containers.head(path)
    known = (what for mark, what in _OTHER_FILES.items() if start.startswith(mark))
    raise InputError(next(known, _UNKNOWN_FILE))


def _name(data: Dataset, otherwise: str) -> str:
    if isinstance(data, Transitions):
        return data.name
    if isinstance(data, list | tuple) and all(isinstance(own, str | os.PathLike) for own in data):
        named = [printable(Path(own).name) for own in data]
        return (
            " + ".join(named if len(named) < 4 else [named[0], f"{len(named) - 1:,} more"])
            or otherwise
        )
    return printable(str(data)) if isinstance(data, str | os.PathLike) else otherwise


def _read(data: Dataset, how: Reading) -> Transitions:
    if isinstance(data, list | tuple):
        numbered = [(own, f"part {k + 1}") for k, own in enumerate(data)]
        titles = [title if how.by_role else _name(own, title) for own, title in numbered]
        return _from_parts(data, titles, how)
    if isinstance(data, str | os.PathLike):
        found = _from_path(data, how)
    else:
        _refuse_levels(how)
        found = _from_object(data, how.settings)
    period, wanted = found.period or how.settings.period, how.settings.resample
    if period and wanted and not resampling.same_period(period, wanted):
        return resampling.resampled(found, wanted, np.full(len(found), period))
    return replace(found, period=period)


def _from_parts(given: Sequence[Dataset], titles: Sequence[str], how: Reading) -> Transitions:
    if not 0 < len(given) <= parts.MAX_FILES:
        raise InputError(f"A dataset has 1 to {parts.MAX_FILES:,} files. Name some, or join them.")
    found, budget = [], Budget()
    for data, title in zip(given, titles, strict=True):
        with checks.within(title):
            found.append(replace(_read(data, replace(how, size=None)), name=title))
        budget.spend(title, found[-1].frames.shape, 2 * found[-1].frames.itemsize)
    if len({part.action_kind for part in found}) == 1:
        return parts.joined(found)
    # A valve that stood at whole numbers throughout one file is still an amount.
    settings = how.settings.model_copy(update={"action_kind": "continuous"})
    return _from_parts(given, titles, replace(how, settings=settings))


def _from_path(given: str | os.PathLike[str], how: Reading) -> Transitions:
    path, settings = Path(given).expanduser(), how.settings
    if not os.path.lexists(path):
        if re.search(r"[*?]|\[.+\]", str(path)):
            files = parts.matching_glob(str(path))
            return _from_parts(files, [printable(str(file)) for file in files], how)
        path = minari.local_dataset(str(given)) or path
    if not path.is_dir():
        check_format(path, settings.encoding)
    of_arrays = not path.is_dir() and containers.matches(path)
    if (
        gen_dgrl.has_episodes(path)
        if path.is_dir()
        else not (of_arrays or table.matches(path, settings.encoding))
    ):
        levels = None if how.levels is None else parse_levels(how.levels)
        return _from_object(gen_dgrl.read(path, levels, how.size, how.seed), settings)
    _refuse_levels(how)
    if folder := minari.data_folder(path):
        return minari.read_folder(folder, settings)
    if path.is_dir():
        return _from_folder(path, how)
    if not of_arrays:
        return episodes.transitions(table.file_log(path, settings))
    with containers.open_arrays(path, Budget()) as arrays:
        return _from_object(arrays, settings)


def _from_folder(folder: Path, how: Reading) -> Transitions:
    if lerobot.matches(folder):
        return lerobot.read(folder, how.settings)
    found = parts.in_folder(folder)
    for layout in (exorl, rllib):
        if chosen := layout.chosen(found):
            return layout.read(chosen, how.settings)
    if not (files := parts.of_data(found)):
        raise InputError("The folder has no files of data. Name a file, or a glob such as 'a/*.x'.")
    data = _from_parts(files, [printable(str(file.relative_to(folder))) for file in files], how)
    others = sorted(file.name for file in set(found) - set(files))
    note = f"These files were not read: {printable(names.listed(others))}."
    return replace(data, warnings=(*data.warnings, note)) if others else data


def _from_object(data: Any, settings: ReadSettings) -> Transitions:
    if isinstance(data, Transitions):
        if settings.stated_kind in (None, data.action_kind):
            return data
        data = native.to_arrays(data)
    if isinstance(data, Mapping):
        return next((own for own in LAYOUTS if own.matches(data)), flat).read(data, settings)
    if minari.is_dataset(data):
        return minari.read_folder(Path(data.storage.data_path), settings, data.episode_indices)
    if d3rlpy.is_buffer(data):
        return d3rlpy.read_buffer(data, settings)
    if table.is_frame(data):
        return episodes.transitions(table.frame_log(data, settings))
    raise InputError(
        f"A {type(data).__name__} is not a dataset. Give a path, a dict of arrays, a DataFrame, "
        "a Minari dataset or a d3rlpy buffer."
    )


def _refuse_levels(how: Reading) -> None:
    if how.levels is not None:
        raise InputError("Only gen_dgrl datasets record levels. Leave the level filter out.")


def save(data: Transitions, path: Path) -> None:
    """Write a new npz or HDF5 file."""
    containers.check_writable(path)
    containers.write_arrays(path, native.to_arrays(data))

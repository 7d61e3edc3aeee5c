"""Named arrays with a row for each step, as D4RL, NeoRL, SCOPE-RL and replay buffers keep them."""

from collections.abc import Callable, Mapping
from functools import cache
from operator import getitem
from typing import Any

import numpy as np

from adaptlam.data import checks, containers, controllers, episodes, names, observations, roles
from adaptlam.data.episodes.log import LABELS, OBSERVED, TIMES, Column, Log
from adaptlam.data.formats import stacked
from adaptlam.data.formats.table import labels
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

_SHOW_ENDS = {"terminals", "done", "last", "not_done", "first", "final", "step_type"}
_SHOW_ENDS |= {"episode", "step", "mask", "valid"}


def read(arrays: Mapping[str, Any], settings: ReadSettings) -> Transitions:
    log = as_log(arrays, settings)
    shown = log.roles.places.keys() & _SHOW_ENDS or "timeouts" in log.roles.stated
    if not (shown or log.preallocated or "time" in log or settings.period):
        raise InputError(
            f"There is no 'terminals' array, nor another in its place; it has "
            f"{names.listed(log.roles.header)}. Add one, name it with --columns 'terminals=NAME', "
            "or give --period if it is one unbroken log."
        )
    return episodes.transitions(log)


def as_log(
    arrays: Mapping[str, Any],
    settings: ReadSettings,
    layout: str = "arrays",
    where: Callable[[int], str] = "row {}".format,
    one_hot: names.Choices | None = None,
) -> Log:
    """`where` names a row as the user would look it up."""
    arrays = _with_next_group(arrays)
    found = roles.of_arrays(list(arrays), settings.columns)

    @cache
    def stored(role: str) -> list[Column]:
        places = found.places[role].items()
        return [
            c for p, name in places for c in _columns(role, found.header[p], name, arrays, settings)
        ]

    if stack := stacked.find(found, stored, arrays):
        return stack.as_log(settings)
    starts = _starts(found, arrays, len(stored("actions")[0].values))

    def read(role: str) -> list[Column]:
        return [starts] if starts and role == "first" else stored(role)

    return Log(layout, found, read, where, settings, False, one_hot)


def _with_next_group(arrays: Mapping[Any, Any]) -> Mapping[str, Any]:
    """The arrays whose names are text, with TorchRL's group 'next' as 'next.reward' and so on."""
    owners = {key: (arrays, key) for key in arrays if isinstance(key, str)}
    if "next" in arrays and isinstance(group := arrays["next"], Mapping):
        del owners["next"]
        owners |= {f"next.{key}": (group, key) for key in group}
    return containers.LazyArrays(owners, lambda name: getitem(*owners[name]))


def _columns(
    role: str, title: str, name: str, arrays: Mapping[str, Any], settings: ReadSettings
) -> list[Column]:
    stored = arrays[title]
    if role == "controller":
        with containers.damage_reported():
            return [Column(title, "", controllers.named(title, np.atleast_1d(stored)))]
    if role in (*LABELS, *TIMES):
        with containers.damage_reported(), checks.within(f"'{title}'"):
            values = np.atleast_1d(stored)
            if role in LABELS and values.size:
                return [Column(title, "", labels.of_array(values))]
            if values.dtype.kind in "OSUT" and values.ndim == 1 and values.size:
                values = np.asarray(labels.times(labels.as_text(values), settings.date_format)[0])
        if values.dtype.kind in "mM":
            return [Column(title, "", values)]
    if role not in OBSERVED:
        return [Column(title, name, checks.numeric(title, stored))]
    parts = observations.parts(title, stored)
    if "" in parts:
        return [Column(title, name, parts[""])]
    # A part is a measurement, even if it is one integer.
    parts = {path: part[:, None] if part.ndim == 1 else part for path, part in parts.items()}
    return [Column(f"{title}.{p}", f"{name}.{p}".lstrip("."), part) for p, part in parts.items()]


def _starts(found: roles.Roles, arrays: Mapping[str, Any], rows: int) -> Column | None:
    """First rows, from NeoRL's list of them or from SCOPE-RL's fixed length. Gives them a role."""
    if "first" in found.places:
        return None
    first: Any = None
    if (length := stacked.number(arrays, title := "step_per_trajectory")) and length > 0:
        if rows == length * (stacked.number(arrays, "n_trajectories") or 0):
            first = np.arange(0, rows, length)
    elif "terminals" not in found.places and (title := "index") in arrays:
        index = checks.numeric(title, arrays[title])
        listing = index.ndim == 1 and len(index) < rows and index.dtype.kind in "iu"
        if listing and index.min() >= 0 and index.max() <= rows:
            first = index[index < rows]
    if first is None:
        return None
    found.places["first"] = {found.header.index(title): ""}
    return Column(title, "", np.isin(np.arange(rows), first))

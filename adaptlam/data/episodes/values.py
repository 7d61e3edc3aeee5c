"""Checking the values of a log, and dropping or holding its bad readings."""

from functools import partial

import numpy as np
import pandas as pd

from adaptlam.data import checks, error_codes, observations
from adaptlam.data.episodes.log import LABELS, MEASURED, OBSERVED, Log, counted, starts_of
from adaptlam.errors import InputError


def check(log: Log) -> None:
    """Refuses wild values, warns of error codes, and puts observations in their final form."""
    codes: list[str] = []
    for role in (role for role in MEASURED if role in log.roles.places):
        _blank_out_bad_values(log, role)
        table, limit = log[role].reshape(len(log), -1), checks.MAX_MAGNITUDE
        # These pass over NaN, and neither copies the array.
        low, high = float(np.fmin.reduce(table, None)), float(np.fmax.reduce(table, None))
        if low < -limit or high > limit:
            row, column = np.argwhere(np.abs(table.astype(np.float64)) > limit)[0]
            remedy = f"Values must be within ±{limit:g}: mend it, or pass --bad-readings drop."
            log.refuse(role, row, column, f"{table[row, column]:g}", remedy)
        state_ids = role in OBSERVED and log[role].ndim == 1 and log[role].dtype.kind in "iu"
        # A code in the next observations is mostly in the following row's observation too.
        if not state_ids and not (role == "next_observations" and codes):
            title = partial(log.column_title, role)
            codes += error_codes.warnings(log[role], title, log.where, role in ("rewards", "costs"))
    log.warnings += codes
    if not _can_be_mended(log, "observations"):
        log.refuse_blanks("observations")
    log["observations"] = observations.canonical("observations", log["observations"])
    if "next_observations" in log:
        _check_next_observations(log)


def _can_be_mended(log: Log, role: str) -> bool:
    return log.settings.bad_readings != "refuse" and role in log and log[role].ndim < 4


def _blank_out_bad_values(log: Log, role: str) -> None:
    values, codes = log[role], log.settings.bad_values
    if values.ndim > 3 or not (codes or _can_be_mended(log, role)):
        return
    with np.errstate(over="ignore"):
        bad = np.isin(values.astype(np.float32), np.array(codes, np.float32))
    if _can_be_mended(log, role):
        bad |= np.abs(values.astype(np.float64)) > checks.MAX_MAGNITUDE
    elif bad.any():
        row, column = np.argwhere(bad.reshape(len(log), -1))[0]
        log.refuse(role, row, column, "one of --bad-values", "Pass --bad-readings drop or hold.")
    if bad.any():
        log[role] = np.where(bad, np.nan, values)


def find_copies(log: Log) -> None:
    """A recorder may write a row twice, and the copy is no step in which nothing moved."""
    if "step" not in log and "time" not in log:
        return
    rows = np.flatnonzero(log["flagged"][1:] == log["flagged"][:-1]) + 1
    for key in (key for key in ("time", "step", *LABELS, *MEASURED) if key in log):
        same = log[key][rows] == log[key][rows - 1]
        rows = rows[same.all(axis=tuple(range(1, same.ndim)))]
    # Episodes of one step may well be alike.
    if not len(rows := rows[~log["flagged"][rows] | ("time" in log)]):
        return
    copies, policy = np.isin(np.arange(len(log)), rows), log.settings.bad_readings
    if policy != "refuse":
        return log.drop(copies, "a copy of the row before")
    log.warnings.append(
        f"It repeats the row before, time and all, in {counted(copies, 'place')}, first "
        f"{log.where(rows[0])}. Those were read as steps; --bad-readings drop removes them."
    )


def mend(log: Log) -> None:
    """Drops the rows with bad readings, or fills them from the row before in their episode."""
    if log.settings.bad_readings == "refuse":
        return
    first, last = starts_of(log["ends"]), log["ends"]
    gap, bad, left = log.flag("gap"), np.zeros(len(log), bool), np.zeros(len(log), bool)
    for role in (role for role in MEASURED if _can_be_mended(log, role)):
        table = log[role].reshape(len(log), -1)
        own = (table != table).any(axis=1)
        # Blanks that most episodes open or close with are the log's layout.
        for edge in (first & ~np.roll(gap, 1), last & ~gap) if role != "observations" else ():
            if (edge & log.blank(role)).sum() > max(1, edge.sum() / 2):
                own &= ~edge
        if own.all():
            column = np.isnan(table).mean(axis=0).argmax()
            log.refuse(role, 0, column, "no good reading, starting", "Leave that column out.")
        bad |= own
        if own.any() and log.settings.bad_readings == "hold":
            held = pd.DataFrame(table).groupby(np.cumsum(first)).ffill().to_numpy()
            log[role] = np.where(own[:, None], held, table).reshape(log[role].shape)
            own &= np.isnan(held).any(axis=1)
        left |= own
    if bad.any():
        longest = np.bincount(np.cumsum(~bad)[bad]).max()
        log.warnings.append(
            f"It has bad readings in {counted(bad, 'row')}, first {log.where(bad.argmax())}, and "
            f"up to {longest:,} in a row. Held: {(bad & ~left).sum():,}. Dropped: {left.sum():,}."
        )
    # The row after a dropped one opens no episode of the log's own.
    log["gap"] = gap | (np.append(left[1:], False) & ~last)
    log.drop(left, "a bad reading, which ends its episode")


def _check_next_observations(log: Log) -> None:
    role, seen = "next_observations", log["observations"]
    following = log[role]
    # A table that was shifted within its episodes has nothing after their last rows.
    if following.dtype.kind == "f" and following.ndim < 4 and (blank := log.blank(role)).any():
        log.refuse_blanks(role, blank | _can_be_mended(log, role))
        if seen.ndim == following.ndim == 1:
            # The blanks made floats of the state ids.
            log["unknown"], following = blank, np.where(blank, seen, following).astype(np.int64)
    elif not _can_be_mended(log, role):
        log.refuse_blanks(role)
    log[role] = following = observations.canonical(role, following)
    if not log.is_table and log.names["observations"] != log.names[role]:
        raise InputError("'next_observations' has other parts than 'observations'. Match them.")
    if following.shape != seen.shape:
        raise InputError(
            f"'next_observations' has shape {following.shape} but 'observations' has "
            f"{seen.shape}. Store both in the same form."
        )

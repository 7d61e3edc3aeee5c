"""Checks on the values of a log that do not depend on the order of its rows."""

from functools import partial

import numpy as np

from adaptlam.data import checks, error_codes, observations
from adaptlam.data.episodes.log import MEASURED, OBSERVED, Log
from adaptlam.errors import InputError


def check(log: Log) -> None:
    """Refuses wild values, warns of error codes, and puts observations in their final form."""
    codes: list[str] = []
    for role in (role for role in MEASURED if role in log):
        table, limit = log[role].reshape(len(log), -1), checks.MAX_MAGNITUDE
        # These pass over NaN, and neither copies the array.
        low, high = float(np.fmin.reduce(table, None)), float(np.fmax.reduce(table, None))
        if low < -limit or high > limit:
            row, column = np.argwhere(np.abs(table.astype(np.float64)) > limit)[0]
            remedy = f"Values must be finite and within ±{limit:g}: mend or remove the row."
            log.refuse(role, row, column, f"{table[row, column]:g}", remedy)
        state_ids = role in OBSERVED and log[role].ndim == 1 and log[role].dtype.kind in "iu"
        # A code in the next observations is mostly in the following row's observation too.
        if not state_ids and not (role == "next_observations" and codes):
            title = partial(log.column_title, role)
            codes += error_codes.warnings(log[role], title, log.where, role in ("rewards", "costs"))
    log.warnings += codes
    log.refuse_blanks("observations")
    log["observations"] = observations.canonical("observations", log["observations"])
    if "next_observations" in log:
        _check_next_observations(log)


def _check_next_observations(log: Log) -> None:
    role, seen = "next_observations", log["observations"]
    following = log[role]
    # A table that was shifted within its episodes has nothing after their last rows.
    if following.dtype.kind == "f" and following.ndim < 4 and (blank := log.blank(role)).any():
        log.refuse_blanks(role, blank)
        if seen.ndim == following.ndim == 1:
            # The blanks made floats of the state ids.
            log["unknown"], following = blank, np.where(blank, seen, following).astype(np.int64)
    else:
        log.refuse_blanks(role)
    log[role] = following = observations.canonical(role, following)
    if not log.is_table and log.names["observations"] != log.names[role]:
        raise InputError("'next_observations' has other parts than 'observations'. Match them.")
    if following.shape != seen.shape:
        raise InputError(
            f"'next_observations' has shape {following.shape} but 'observations' has "
            f"{seen.shape}. Store both in the same form."
        )

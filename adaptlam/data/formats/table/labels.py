"""Columns that place a row and are no measurements: ids, and steps that may be dates or times."""

import re
import warnings
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format
from pyarrow import compute

from adaptlam.data.formats.table.numerals import BadCell, cast, matches, replaced, tidy

DATE = re.compile(
    r"^\d{1,4}([-/])\d\d?\1\d|^\d\d?\.\d\d?\.\d{2}|^\d{4}\.\d\d?\.\d|\d:\d\d|^\d{8}t\d{6}"
    r"|^\d\d?[ -][a-z]{3,9}[ -]\d\d|[a-z]{3,9}\.? \d\d?,? \d{4}|^\d{4}-\d\d$",
    re.I,
)
_CLOCK, _DAY = r"^\d{1,4}:\d\d(:\d\d)?([.,]\d+)?$", 86_400
_ZONE, _SUMMER_ZONE = r" ([A-Z]{2,3}T|ME?S?Z|UTC)$", r" ([A-Z]{1,2}DT|[CEW]EST|BST|MESZ)$"


def ids(cells: Any) -> np.ndarray:
    """Text as integers `[N]`: numbers rank by their values, and words as they first appear."""
    if (whole := cast(cells)) is not None and whole.dtype.kind == "i":
        return np.unique(whole, return_inverse=True)[1]
    coded = cells.combine_chunks().dictionary_encode()
    text = compute.utf8_lower(tidy(coded.dictionary))
    rows, words = np.asarray(coded.indices), text.to_pylist()
    if (blank := matches(text, "^(|nan|#n/a|#.*[!?])$")).any():
        raise BadCell(blank[rows].argmax(), "Fill in its id.")
    keys, distinct = words, list(dict.fromkeys(words))
    if matches(text, r"^[+-]?\d{1,40}([.,]\d*)?(e[+-]?\d\d?)?$").all():
        # 1 and 1.0 are one id, but 1.1 and 1.10 are two.
        values = map(Decimal, replaced(text, ",", ".").to_pylist())
        keys = [(v, "" if v == int(v) else word) for v, word in zip(values, words, strict=True)]
        distinct = sorted(set(keys))
    ranks = {key: rank for rank, key in enumerate(distinct)}
    return np.array([ranks[key] for key in keys])[rows]


def of_array(values: np.ndarray) -> np.ndarray:
    """Ids of any type as integers of the same shape."""
    if values.dtype.kind not in "biuf" or (values != values).any():
        return ids(as_text(values)).reshape(values.shape)
    return np.unique(values, return_inverse=True)[1].reshape(values.shape)


def as_text(values: np.ndarray) -> Any:
    if values.dtype.kind == "S":
        values = np.char.decode(values, "latin-1")
    words = ["" if own is None else str(own) for own in values.ravel().tolist()]
    return pa.chunked_array([words], pa.string())


def times(cells: Any, date_format: str | None) -> tuple[np.ndarray | None, str]:
    """Text as dates or times `[N]` with NaT in blank cells, and anything assumed of them.

    None if the first filled cell is no date or time of day.
    """
    text = compute.utf8_upper(tidy(cells))
    filled = ~matches(text, "^(NA[NT])?$")
    text = compute.if_else(filled, text, None)
    first = text[int(filled.argmax())].as_py() or ""
    if date_format and first and not np.isnat(_dates(pa.array([first]), date_format)[0]):
        return _complete(_dates(text, date_format), filled), ""
    if not DATE.search(first):
        return None, ""
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            return text.cast(kind).to_numpy(zero_copy_only=False), ""
    if re.match(_CLOCK, first):
        return _complete(_times_of_day(text.fill_null("")), filled), ""
    # pandas recognises a 12-hour clock only in the morning.
    example = re.sub(_ZONE, "", first[:64]).title()
    example = re.sub(r"\d?\d(:[\d:.]+ ?)[AP]m$", r"10\1AM", example)
    readings = {}
    for order in ("month",) if re.match(r"\d{4}", first) else ("day", "month"):
        with warnings.catch_warnings(action="ignore"), suppress(ValueError, re.error):
            form = guess_datetime_format(example, order == "day") or "mixed"
            readings[order] = _dates(text, form, order == "day")
    if not (whole := {o: own for o, own in readings.items() if not np.isnat(own[filled]).any()}):
        failed = (int((np.isnat(own) & filled).argmax()) for own in readings.values())
        raise _unreadable(max(failed, default=0))
    # Taking days for months spreads a log over far more time.
    order = min(whole, key=lambda order: np.ptp(whole[order][filled]))
    moves = [np.diff(values[filled]) for values in whole.values()]
    doubt = (
        f"has dates such as {first[:40]} that can be read in two ways, and they were read with the "
        f"{order} first. --date-format settles it."
    )
    return whole[order], "" if np.array_equal(moves[0], moves[-1]) else doubt


def _unreadable(row: int | np.integer) -> BadCell:
    return BadCell(
        row,
        "It cannot be read as a date like the first. Write every date alike, and give the form as "
        "in --date-format '%d.%m.%Y %H:%M', or leave the column out with --columns ignore=NAME.",
    )


def _complete(values: np.ndarray, filled: np.ndarray) -> np.ndarray:
    if (wrong := np.isnat(values) & filled).any():
        raise _unreadable(wrong.argmax())
    return values


def _dates(text: Any, form: str, day_first: bool = False) -> np.ndarray:
    """A zone's letters are ambiguous, but only intervals matter, and so only its summer time."""
    words = replaced(text, _ZONE, "").to_pylist()
    form = re.sub(f" %Z$|{_ZONE}", "", form)
    parsed = pd.to_datetime(words, errors="coerce", dayfirst=day_first, format=form, utc=True)
    summer = matches(text.fill_null(""), _SUMMER_ZONE) * np.timedelta64(1, "h")
    return parsed.tz_localize(None).to_numpy().astype("M8[us]") - summer


def _times_of_day(text: Any) -> np.ndarray:
    # 14:30 has hours and minutes, but 14:30.5 minutes and seconds.
    full = replaced(replaced(text, r"^(\d+:\d\d)$", r"\1:00"), r"^(\d+:\d\d[.,]\d+)$", r"0:\1")
    words = compute.if_else(matches(text, _CLOCK), replaced(full, ",", "."), None).to_pylist()
    seconds = np.array(pd.to_timedelta(words, errors="coerce").total_seconds())
    known = seconds == seconds
    moves = np.diff(seconds[known])
    moves = moves[np.abs(moves) < 0.9 * _DAY]
    # Midnight comes between neighbouring rows of a log that is in order.
    if max(np.count_nonzero(moves >= 0), np.count_nonzero(moves <= 0)) > 0.75 * len(moves):
        seconds[known] = np.unwrap(seconds[known], discont=0.9 * _DAY, period=_DAY)
    return np.round(seconds * 1e6) * np.timedelta64(1, "us")

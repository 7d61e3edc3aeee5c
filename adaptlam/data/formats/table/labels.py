"""Columns that place a row and are no measurements: ids, and steps that may be dates or times."""

import re
import warnings
from decimal import Decimal
from typing import Any

import numpy as np

from adaptlam.data import checks
from adaptlam.data.episodes.log import NO_LABEL
from adaptlam.data.formats.table import numerals
from adaptlam.errors import InputError

_CLOCK = r"^\d{1,4}:\d\d(:\d\d)?([.,]\d+)?$"
_DATE = (
    r"^\d{1,4}([-/])\d\d?\1\d|^\d\d?\.\d\d?\.\d{2}|^\d{4}\.\d\d?\.\d|\d:\d\d|^\d{8}t\d{6}"
    r"|^\d\d?[ -][a-z]{3,9}[ -]\d\d|[a-z]{3,9}\.? \d\d?,? \d{4}|^\d{4}-\d\d$"
)
_DAY = 86_400


class BadCell(InputError):
    """Raised with the row, so that the caller can say where that is in the file."""

    def __init__(self, row: int | np.integer, remedy: str) -> None:
        super().__init__(f"Row {row} cannot be read. {remedy}")
        self.row, self.remedy = int(row), remedy


def of_text(cells: Any) -> np.ndarray:
    """Ids as integers `[N]`: numbers rank by their values, and words as they first appear."""
    if (whole := numerals.cast(cells, floats=False)) is not None and whole.min() >= 0:
        return whole
    coded = cells.combine_chunks().dictionary_encode()
    words, rows = numerals.tidy(coded.dictionary).to_pylist(), np.asarray(coded.indices)
    for number, word in enumerate(words):
        if re.fullmatch(r"#(n/a|.*[!?])", word):
            raise BadCell((rows == number).argmax(), "Fill in its id.")
    blank = np.array([word in ("", "nan") for word in words])
    words = ["0" if empty else word for word, empty in zip(words, blank, strict=True)]
    keys: list[Any] = words
    if all(
        re.fullmatch(r"[+-]?[0-9]{1,40}([.,][0-9]*)?(e[+-]?[0-9]{1,2})?", word) for word in words
    ):
        # 1 and 1.0 are one id, but 1.1 and 1.10 are two.
        values = [Decimal(word.replace(",", ".")) for word in words]
        keys = [(v, "" if v == int(v) else word) for v, word in zip(values, words, strict=True)]
    distinct = dict.fromkeys(keys) if keys is words else sorted(set(keys))
    ranks = {key: rank for rank, key in enumerate(distinct)}
    return np.where(blank, NO_LABEL, [ranks[key] for key in keys])[rows]


def of_array(title: str, stored: Any) -> np.ndarray:
    """Ids of any type as integers of the same shape."""
    import pyarrow as pa

    values = _array(title, stored)
    if values.dtype.kind in "OSUT":
        words = pa.array([str(own) if own is not None else "" for own in values.ravel().tolist()])
        return of_text(pa.chunked_array([words])).reshape(values.shape)
    ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape)
    return np.where(values != values, NO_LABEL, ranks)


def times_of_array(title: str, stored: Any) -> np.ndarray:
    import pyarrow as pa

    values = _array(title, stored)
    if values.dtype.kind in "mM":
        return values
    if values.dtype.kind == "S":
        values = np.char.decode(values, "latin-1")
    if values.dtype.kind in "OUT" and values.ndim == 1:
        words = pa.array([str(own) if own is not None else "" for own in values.tolist()])
        if are_times(words):
            return times(words)[0]
    return checks.numeric(title, values)


def _array(title: str, stored: Any) -> np.ndarray:
    try:
        values = np.asarray(stored)
    except (ValueError, TypeError):
        values = np.empty(0)
    if not values.ndim or not values.size or values.dtype.kind in "Vc":
        raise InputError(f"'{title}' does not have one value for each step. Give it that.")
    return values


def are_times(cells: Any) -> bool:
    """Whether the first filled cell is a date or a time of day."""
    filled = (cell for cell in numerals.tidy(cells[:64]).to_pylist() if cell)
    return bool(re.search(_DATE, next(filled, "")))


def times(cells: Any) -> tuple[np.ndarray, str]:
    """Dates or times `[N]` with NaT in blank cells, and what was assumed of them, if anything."""
    import pyarrow as pa
    from pyarrow import compute

    text = compute.utf8_upper(numerals.tidy(cells))
    text = compute.if_else(numerals.matches(text, "^(NA[NT])?$"), None, text)
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:
            return text.cast(kind).to_numpy(zero_copy_only=False), ""
        except pa.ArrowInvalid:
            continue
    words = text.to_pylist()
    if re.match(_CLOCK, next(filter(None, words), "")):
        return _times_of_day(words), ""
    return _dates(words)


def _times_of_day(words: list[str | None]) -> np.ndarray:
    seconds = np.full(len(words), np.nan)
    for row, word in enumerate(words):
        if word and not re.fullmatch(_CLOCK, word, re.A):
            raise BadCell(row, "Write every time as 14:30:00.")
        if word:
            parts = [float(part) for part in word.replace(",", ".").split(":")]
            # 14:30 has hours and minutes, but 14:30.5 minutes and seconds.
            in_minutes = len(parts) == 2 and word[-3] == ":"
            seconds[row] = np.polyval(parts, 60) * (60 if in_minutes else 1)
    known = seconds == seconds
    moves = np.diff(seconds[known])
    moves = moves[np.abs(moves) < 0.9 * _DAY]
    # Midnight comes between neighbouring rows of a log that is in order.
    if max(np.count_nonzero(moves >= 0), np.count_nonzero(moves <= 0)) > 0.75 * len(moves):
        seconds[known] = np.unwrap(seconds[known], discont=0.9 * _DAY, period=_DAY)
    return np.round(seconds * 1e6) * np.timedelta64(1, "us")


def _dates(words: list[str | None]) -> tuple[np.ndarray, str]:
    """In the format of the first. Of day-first and month-first, only one may fit them all."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    first, filled = next(filter(None, words), ""), np.array([bool(word) for word in words])
    # pandas recognises a 12-hour clock only in the morning.
    example = re.sub(r"\d?\d(:[\d:.]+ ?)[AP]m$", r"10\1AM", first.title()[:64])
    readings, failed = {}, 0
    with warnings.catch_warnings(action="ignore"):
        for day_first in (False,) if re.match(r"\d{4}", first) else (True, False):
            try:
                form = guess_datetime_format(example, day_first) or "mixed"
                parsed = pd.to_datetime(words, "coerce", day_first, format=form, utc=True)
                values = parsed.tz_localize(None).to_numpy().astype("M8[us]")
            except (ValueError, OverflowError, re.error):
                continue
            if (wrong := np.isnat(values) & filled).any():
                failed = max(failed, int(wrong.argmax()))
            else:
                readings["day" if day_first else "month"] = values
    if not readings:
        raise BadCell(failed, "Write every date as 2024-01-31 14:30:00.")
    # Taking days for months spreads a log over far more time.
    order = min(readings, key=lambda order: np.ptp(readings[order][filled]))
    moves = [np.diff(values[filled]) for values in readings.values()]
    if np.array_equal(moves[0], moves[-1]):
        return readings[order], ""
    return readings[order], (
        f"has dates such as {first[:40]} that can be read in two ways, and they were read with the "
        f"{order} first. Write them as 2024-01-31 to be sure."
    )

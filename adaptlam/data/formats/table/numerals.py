"""Numbers as people and spreadsheets write them. Cells are Arrow arrays of text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from adaptlam.errors import InputError

MISSING = "nan|none|null|na|n/a|<na>|nat"
NOT_A_NUMBER = "Values must be finite numbers"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_WORDS = {"1": "true|yes|on|t|y|wahr|vrai", "0": "false|no|off|f|n|falsch|faux", "": MISSING}
# Enough cells to find out cheaply what a column is not.
_PROBE = 64


class BadCell(InputError):
    """Raised with the row, so that the caller can say where that is in the file."""

    def __init__(self, row: int | np.integer, remedy: str, fault: str = "") -> None:
        super().__init__(f"Row {row} cannot be read. {remedy}")
        self.row, self.remedy, self.fault = int(row), remedy, fault


def matches(cells: Any, pattern: str) -> np.ndarray:
    return np.asarray(compute.match_substring_regex(cells, f"(?is){pattern}"), bool)


def replaced(cells: Any, pattern: str, new: str) -> Any:
    return compute.replace_substring_regex(cells, f"(?i){pattern}", new)


def tidy(cells: Any) -> Any:
    """With plain digits and signs, and without padding."""
    if not compute.all(compute.string_is_ascii(cells)).as_py():
        cells = replaced(compute.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
    return compute.utf8_trim(cells, " \t\r\n\0\ufeff")


def cast(cells: Any) -> np.ndarray | None:
    """Integers or floats `[N]`, if every cell is one just as programs write them."""
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            cells[:_PROBE].cast(kind)
            values = np.asarray(cells.cast(kind))
            # Arrow takes +1 for a float.
            whole = (matches(own, r"^[+-]?\d{1,15}$").all() for own in (cells[:_PROBE], cells))
            return values.astype(np.int64) if kind == pa.float64() and all(whole) else values
    return None


def decimal_mark(columns: Sequence[Any]) -> str:
    """The mark that some cell can only have for decimals. One file has one convention."""
    for mark in ".,":
        probes = (cells[:_PROBE] for cells in columns)
        if any(_shows_decimal(cells, mark) for cells in (*probes, *columns)):
            return mark
    return ""


def _having(cells: Any, mark: str) -> Any:
    return cells.filter(compute.match_substring(cells, mark))


def _shows_decimal(cells: Any, mark: str) -> bool:
    text = _with_leading_minus(tidy(_having(cells, mark)))
    other = ".,".replace(mark, "")
    decimal = rf"^[^\d\[(.,]{{0,2}}[\d{other}' ]*[{mark}]\d+(e[+-]?\d+)?[^\d.,]*$"
    return bool((matches(text, decimal) & ~matches(text, _grouped_by(mark))).any())


def parse(cells: Any, mark: str, lenient: bool) -> tuple[np.ndarray, str]:
    """Numbers `[N]` or vectors `[N, D]` with NaN in blank cells, and any unit that all have.

    If `lenient`, a cell that is no number counts as blank.
    """
    if mark != "," or not _having(cells, "."):
        points = compute.replace_substring(cells, ",", ".") if mark == "," else cells
        if (values := cast(points)) is not None:
            return values, ""
    # A column that needs more work is often one of flags, with few distinct cells.
    coded = cells.combine_chunks().dictionary_encode()
    rows, text = np.asarray(coded.indices), tidy(coded.dictionary)
    try:
        if _holds_vectors(text, mark):
            return _vectors(text)[rows], ""
        text, unit = _without_unit(_without_groups(_with_leading_minus(text), " '"))
        return _plain(_with_decimal_points(text, mark), lenient)[rows], unit
    except BadCell as error:
        raise BadCell((rows == error.row).argmax(), error.remedy, error.fault) from None


def _plain(text: Any, lenient: bool = False) -> np.ndarray:
    for digit, words in _WORDS.items():
        text = replaced(text, f"^({words})$", digit)
    number = matches(text, _NUMBER)
    if (wrong := ~number & ~matches(text, "^$")).any() and not (lenient and number.any()):
        raise BadCell(wrong.argmax(), NOT_A_NUMBER)
    return np.asarray(cast(compute.if_else(number, text, "nan")))


def _holds_vectors(text: Any, mark: str) -> bool:
    """One number in round brackets is a negative one."""
    first = text.filter(~matches(text, f"^({MISSING})?$"))[:1]
    digits = r"[\d.,]" if mark == "," or matches(text, r"^\d").any() else r"[\d.]"
    vector = matches(first, r"^(np\.)?(array|tensor)?[\[(].*[\])]$")
    return bool((vector & ~matches(first, rf"^\(\d{digits}*\)$")).any())


def _vectors(text: Any) -> np.ndarray:
    """As Python, NumPy and PyTorch print them: [1.0, 2.0], [1. 2.] or tensor([1., 2.])."""
    bare = replaced(text, r"(dtype|device|grad_fn)=[^,)]*|np\.\w+|array|tensor|[\[\](),;]", " ")
    lists = compute.utf8_split_whitespace(compute.utf8_trim_whitespace(bare))
    lengths = np.asarray(compute.list_value_length(lists))
    owners = np.repeat(np.arange(len(lengths)), lengths)
    try:
        values = _plain(lists.flatten())
    except BadCell as error:
        raise BadCell(owners[error.row], error.remedy) from None
    empty = (lengths == 1) & (values != values)[np.cumsum(lengths) - 1]
    size = lengths[(~empty).argmax()]
    if len(odd := np.flatnonzero((lengths != size) & ~empty)):
        raise BadCell(odd[0], "Mend it.", f"{lengths[odd[0]]} values, not {size},")
    return np.repeat(values, np.where(empty[owners], size, 1)).reshape(len(lengths), -1)


def _with_leading_minus(text: Any) -> Any:
    """For (1.5) and 1.5-, as accounting programs write negative numbers."""
    return replaced(text, r"^\((\d[\d.,' ]*)\)$|^(\d[\d.,' ]*)-$", r"-\1\2")


def _without_unit(text: Any) -> tuple[Any, str]:
    """And the unit or currency, if every cell with a number has the same one."""
    filled, number = text.filter(matches(text, r"\d")), r"[+-]?\d[\d.,]*(?:[eE][+-]?\d+)?"
    either = rf"([$€£¥]) ?{number}|(?>{number}) ?([^\d\s.,:+-][^\s:.,]{{0,9}})"
    if not len(filled) or not (match := re.fullmatch(either, filled[0].as_py())):
        return text, ""
    own = re.escape(unit := match[1] or match[2])
    pattern = f"^{own} ?({number})$" if match[1] else f"^({number}) ?{own}$"
    return (replaced(text, pattern, r"\1"), unit) if matches(filled, pattern).all() else (text, "")


def _with_decimal_points(text: Any, mark: str) -> Any:
    other, name = (".", "point") if mark == "," else (",", "comma")
    # 1.234 may come from another system's export, unless its own column has decimal commas.
    if mark == "." or (mark == "," and _shows_decimal(text, mark)):
        text = _without_groups(text, other)
    if (doubtful := matches(text, rf"^[\d.,+-]*[{other}]\d")).any():
        raise BadCell(
            doubtful.argmax(),
            f"That {name} could mark decimals or thousands. Save the numbers with one decimal "
            "mark and no thousands separators.",
        )
    return compute.replace_substring(text, ",", ".")


def _grouped_by(mark: str) -> str:
    """The pattern of a number in which `mark` may part thousands."""
    return rf"^[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{'.,'.replace(mark, '')}]\d*)?$"


def _without_groups(text: Any, mark: str) -> Any:
    return compute.if_else(matches(text, _grouped_by(mark)), replaced(text, f"[{mark}]", ""), text)

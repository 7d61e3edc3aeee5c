"""Numbers as people and spreadsheets write them. Cells are Arrow arrays of text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

MISSING = "nan|none|null|na|n/a|<na>|nat"
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_WHOLE = r"^[+-]?\d{1,15}$"
_FLAGS = {"1": "true|yes|t|y|wahr|vrai", "0": "false|no|f|n|falsch|faux"}
# Enough to find out cheaply that a column is not of some type.
_PROBE = 64


def matches(cells: Any, pattern: str) -> np.ndarray:
    from pyarrow import compute

    return np.asarray(compute.match_substring_regex(cells, pattern), bool)


def contains(cells: Any, mark: str) -> bool:
    """Whether some cell has this character."""
    # Searching the bytes under all the cells is far quicker, but finds those sliced off too.
    buffers = (chunk.buffers()[2] or b"" for chunk in getattr(cells, "chunks", [cells]))
    possible = len(cells) <= _PROBE or any(mark.encode() in bytes(own) for own in buffers)
    return possible and bool(matches(cells, re.escape(mark)).any())


def cast(cells: Any, floats: bool = True) -> np.ndarray | None:
    """Integers or floats `[N]`, if every cell is one just as programs write them."""
    import pyarrow as pa

    probe = cells[:_PROBE]
    for kind in (pa.int64(), pa.float64()) if floats else (pa.int64(),):
        try:
            probe.cast(kind)
            values = np.asarray(cells.cast(kind))
        except pa.ArrowInvalid:
            continue
        # Arrow takes +1 for a float.
        signed = kind == pa.float64() and all(matches(own, _WHOLE).all() for own in (probe, cells))
        return values.astype(np.int64) if signed else values
    return None


def tidy(cells: Any) -> Any:
    """In lower case, with plain digits and signs, and without padding."""
    from pyarrow import compute

    text = compute.utf8_lower(cells)
    if not compute.all(compute.string_is_ascii(text)).as_py():
        text = compute.replace_substring(
            compute.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-"
        )
    return compute.utf8_trim(text, " \t\r\n\0\ufeff")


def with_flags_as_digits(text: Any) -> Any:
    """And with the words for a missing value as blanks."""
    from pyarrow import compute

    for plain, words in (*_FLAGS.items(), ("", MISSING)):
        text = compute.replace_substring_regex(text, f"^({words})$", plain)
    return text


def with_leading_minus(text: Any) -> Any:
    """For (1.5) and 1.5-, as accounting programs write negative numbers."""
    from pyarrow import compute

    return compute.replace_substring_regex(text, r"^\((\d[\d.,' ]*)\)$|^(\d[\d.,' ]*)-$", r"-\1\2")


def unit(text: Any) -> str:
    """The unit or currency that every filled cell has beside its number, if there is one."""
    filled = text.filter(~matches(text, "^$"))
    number = r"[+-]?\d[\d.,]*(?:e[+-]?\d+)?"
    either = rf"([$€£¥]) ?{number}|{number} ?([^\d\s.,:+-][^\s:.,]{{0,9}})"
    match = re.fullmatch(either, filled[0].as_py()) if len(filled) else None
    if not match:
        return ""
    own = re.escape(match[1] or match[2])
    pattern = f"^{own} ?{number}$" if match[1] else f"^{number} ?{own}$"
    return match[1] or match[2] if matches(filled, pattern).all() else ""


def without_unit(text: Any, name: str) -> Any:
    from pyarrow import compute

    return compute.replace_substring_regex(text, f"^{re.escape(name)} ?| ?{re.escape(name)}$", "")


def grouped_by(mark: str) -> str:
    """The pattern of a number in which `mark` may part thousands."""
    decimal = ".,".replace(mark, "")
    return rf"^[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{decimal}]\d*)?$"


def shows_decimal(columns: Sequence[Any], mark: str) -> bool:
    """Whether in some cell of these columns `mark` can only be the decimal mark."""
    other = "," if mark == "." else "."
    decimal = rf"^[^\d\[(.,]{{0,2}}[\d{other}' ]*[{mark}]\d+(e[+-]?\d+)?[^\d.,]*$"
    for cells in (*(cells[:_PROBE] for cells in columns), *columns):
        if contains(cells, mark):
            text = with_leading_minus(tidy(cells))
            if (matches(text, decimal) & ~matches(text, grouped_by(mark))).any():
                return True
    return False


def without_groups(text: Any, mark: str) -> Any:
    """Without the `mark` between thousands, in the cells where it can be that."""
    from pyarrow import compute

    bare = compute.replace_substring_regex(text, f"[{mark}]", "")
    return compute.if_else(matches(text, grouped_by(mark)), bare, text)

"""A table's cells as numbers, however they were written. A refusal names the column and line."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from adaptlam.data import checks, names
from adaptlam.data.formats.table.roles import Roles
from adaptlam.errors import InputError

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_WHOLE = r"^([+-]?\d{1,15})?$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}(,\d{3})+$"
_LIST = r"^[\[(].*[\])]$"
_FLAGS = {"1": "true|yes|t|y|wahr|vrai", "0": "false|no|f|n|falsch|faux"}


@dataclass(frozen=True)
class Sheet:
    roles: Roles
    columns: dict[int, dict[str, Any]]
    """By place, each column's parts: Arrow arrays of text, or NumPy arrays."""
    unit: str
    numbers: np.ndarray
    """What the user calls each row, in `unit`s: lines from 1, or rows from 0."""

    def where(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def values(self, role: str) -> dict[str, np.ndarray]:
        """A role's parts `[N, ...]` by their names, with NaN in blank cells."""
        found = {}
        for place, name in self.roles.places[role].items():
            for part, cells in self.columns[place].items():
                key = ".".join(filter(None, (name, part)))
                found[key] = self._numbers(place, cells)
        return found

    def labels(self, role: str) -> np.ndarray:
        """A column of ids, which may be words or times."""
        (place,) = self.roles.places[role]
        cells = next(iter(self.columns[place].values()))
        if isinstance(cells, np.ndarray):
            return (
                cells.astype(str) if cells.dtype == object else cells.reshape(len(cells), -1)[:, 0]
            )
        text = _tidy(cells)
        if _matches(text[:1], r"^[+-]?[\d.,]+$")[0]:
            return self._numbers(place, cells)
        return text.to_numpy(zero_copy_only=False).astype(str)

    def refuse(self, place: int, row: int, fault: str, remedy: str = "Mend it.") -> NoReturn:
        raise InputError(f"'{self.roles.header[place]}' has {fault} in {self.where(row)}. {remedy}")

    def _numbers(self, place: int, cells: Any) -> np.ndarray:
        if not isinstance(cells, np.ndarray):
            cells = self._parsed(place, cells)
        if cells.dtype.kind not in "biuf":
            self.refuse(place, 0, "something other than a number", "Store numbers there.")
        if cells.dtype.kind == "f" and (wild := np.abs(cells) > checks.MAX_MAGNITUDE).any():
            at = tuple(np.argwhere(wild)[0])
            limit = f"Values must be within ±{checks.MAX_MAGNITUDE:g}: mend it."
            self.refuse(place, at[0], f"{cells[at]:g}", limit)
        return cells

    def _parsed(self, place: int, cells: Any) -> np.ndarray:
        import pyarrow as pa
        from pyarrow import compute

        text, lengths = _tidy(cells), np.ones(len(cells), np.int64)
        if listed := _matches(text[:1], _LIST)[0]:
            # As pandas writes an array: [1.0, 2.0] or [1. 2.]
            bare = compute.replace_substring_regex(text, r"[\[\](),;]|np\.\w+", " ")
            lists = compute.utf8_split_whitespace(compute.utf8_trim_whitespace(bare))
            text, lengths = lists.flatten(), compute.list_value_length(lists).to_numpy()
        elif self._decimal_comma:
            text = compute.replace_substring(text, ",", ".")
        for digit, words in _FLAGS.items():
            text = compute.replace_substring_regex(text, f"^({words})$", digit)
        blank, rows = _matches(text, "^$"), np.repeat(np.arange(len(lengths)), lengths)
        if len(wrong := np.flatnonzero(~(_matches(text, _NUMBER) | blank))):
            cell = cells[rows[wrong[0]]].as_py()
            remedy = (
                "Values must be finite numbers: mend it, or leave the column out with --columns."
            )
            self.refuse(place, rows[wrong[0]], repr(cell[:40]), remedy)
        values = compute.if_else(blank, "nan", text).cast(pa.float64()).to_numpy()
        if listed:
            empty = blank[np.cumsum(lengths) - 1]
            if len(odd := np.flatnonzero((lengths != lengths[0]) & ~empty)):
                self.refuse(place, odd[0], f"{lengths[odd[0]]} values, not {lengths[0]},")
            values = np.repeat(values, np.where(blank, lengths[0], 1)).reshape(len(lengths), -1)
        whole = _matches(text, _WHOLE).all() and not blank.any()
        return values.astype(np.int64) if whole else values

    @cached_property
    def _decimal_comma(self) -> bool:
        """One file has one convention, so all its numbers have a say."""
        first: dict[str, tuple[int, int]] = {}
        kinds = {"point": r"^[^,]*\d*\.\d+[^,]*$", "comma": r"^[^.]*,\d+[^.]*$"}
        for place, parts in self.columns.items():
            for cells in (cells for cells in parts.values() if not isinstance(cells, np.ndarray)):
                text = _tidy(cells)
                numeric = _matches(text, r"^[\d.,e+-]+$")
                found = {kind: _matches(text, form) & numeric for kind, form in kinds.items()}
                found["decimal"] = found["comma"] & ~_matches(text, _GROUPED)
                first |= {k: (place, m.argmax()) for k, m in found.items() if m.any()} | first
        if "comma" in first and ("point" in first or "decimal" not in first):
            place, row = first["comma"]
            remedy = (
                "That comma could mark decimals or thousands. Save the numbers with one decimal "
                "mark and no thousands separators."
            )
            self.refuse(place, row, repr(self.columns[place][""][row].as_py()[:40]), remedy)
        return "comma" in first


def _tidy(cells: Any) -> Any:
    from pyarrow import compute

    text = compute.utf8_lower(compute.utf8_trim_whitespace(cells))
    return compute.replace_substring(text, "\N{MINUS SIGN}", "-")


def _matches(text: Any, pattern: str) -> np.ndarray:
    from pyarrow import compute

    return compute.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def side_by_side(parts: dict[str, np.ndarray]) -> tuple[np.ndarray, names.Names]:
    """A role's parts as one array. A single unnamed one keeps its shape, as an image must."""
    if len(parts) == 1:
        ((name, values),) = parts.items()
        if not name or values.ndim == 1:
            return values, (name,) * bool(name)
    return names.flatten(parts)

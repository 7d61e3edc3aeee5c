"""A table's cells as the values of their roles. A refusal names the column and the line."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from adaptlam.data import columnar, containers, controllers, names, units
from adaptlam.data.episodes.log import LABELS, MEASURED, TIMES, Column, UnreadableDate
from adaptlam.data.formats.table import labels, numerals
from adaptlam.data.formats.table.numerals import NOT_A_NUMBER, BadCell
from adaptlam.data.roles import Roles
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

# An LZ4 frame's first bytes in base64, with which RLlib's packed values begin.
_PACKED_BY_RLLIB = "BCJNG"
Where = Callable[[int], str]


class Cells:
    def __init__(
        self, roles: Roles, columns: Mapping[int, Any], where: Where, settings: ReadSettings
    ) -> None:
        """`columns` are Arrow's, by their places in the header, and `where` names a row."""
        self._roles, self._where, self._settings = roles, where, settings
        self._columns = {place: _decoded(column) for place, column in columns.items()}

    def read(self, role: str) -> list[Column]:
        places, found = self._roles.places[role], []
        for place, name in places.items():
            title, cells = self._roles.header[place], self._columns[place]
            with containers.damage_reported(pa.ArrowException), self._refusals(role, title, cells):
                if role in TIMES:
                    return [Column(title, "", self._times(role, title))]
                if role == "controller":
                    words = np.asarray(cells.cast(pa.string()).fill_null(""))
                    return [Column(title, "", controllers.named(title, words))]
                if role in LABELS:
                    found.append(Column(title, "", _labels(title, cells)))
                else:
                    found += self._numbers(title, name, cells, role in MEASURED)
        return found

    @contextmanager
    def _refusals(self, role: str, title: str, cells: Any) -> Iterator[None]:
        try:
            yield
        except BadCell as error:
            cell = str(cells[error.row].as_py() or "")[:40]
            remedy = _remedy(role, title, cell) if error.remedy == NOT_A_NUMBER else error.remedy
            fault = error.fault or (repr(cell) if cell else "a blank")
            kind = UnreadableDate if role in TIMES and error.remedy != NOT_A_NUMBER else InputError
            raise kind(f"'{title}' has {fault} in {self._where(error.row)}. {remedy}") from None

    def _times(self, role: str, title: str) -> np.ndarray:
        cells, *more = (self._columns[place] for place in self._roles.places[role])
        if more or pa.types.is_time(cells.type):
            parts = [own.cast(pa.string()).fill_null("") for own in (cells, *more)]
            cells = compute.binary_join_element_wise(*parts, " ")
        if cells.type == pa.string():
            values, assumed = labels.times(cells, self._settings.date_format)
            if assumed:
                self._roles.warnings.append(f"'{title}' {assumed}")
            if values is not None:
                return values
            if role not in self._roles.stated and not numerals.matches(cells[:64], r"^\W*\d").any():
                self._roles.tentative.add(role)
        elif pa.types.is_temporal(cells.type):
            return columnar.to_numpy(title, cells)
        return self._numbers(title, "", cells, False)[0].values

    def _numbers(self, title: str, name: str, cells: Any, measured: bool) -> list[Column]:
        """A column's values `[N, ...]`, or those of each field if it holds records."""
        if cells.type != pa.string():
            parts = dict(names.leaves(columnar.to_numpy(title, cells)))
            if not parts or any(values.dtype.kind not in "biuf" for values in parts.values()):
                raise BadCell(0, NOT_A_NUMBER)
            return [Column(_dotted(title, p), _dotted(name, p), own) for p, own in parts.items()]
        if cells[0].as_py().startswith(_PACKED_BY_RLLIB):
            raise InputError(
                f"RLlib has compressed '{title}' into pickles, which are never loaded. Record it "
                "with output_compress_columns=[], or if you trust it, expand the column with "
                "ray.rllib.utils.compression.unpack and save it again."
            )
        lenient = measured and self._settings.bad_readings != "refuse"
        values, unit = numerals.parse(cells, self._decimal_mark, lenient)
        return [Column(units.titled(title, unit), name, values)]

    @cached_property
    def _decimal_mark(self) -> str:
        places = {p for role in (*MEASURED, "step") for p in self._roles.places.get(role, ())}
        columns = (self._columns[place] for place in sorted(places))
        return numerals.decimal_mark([own for own in columns if own.type == pa.string()])


def _remedy(role: str, title: str, cell: str) -> str:
    if role == "observations" and labels.DATE.search(cell):
        return f"If that is the time, pass --columns 'step={title}', or else 'ignore={title}'."
    if role == "actions":
        return f"{NOT_A_NUMBER}: number choices from 0, or pass --bad-readings drop or hold."
    ignore = f"--columns 'ignore={title}'"
    others = "--bad-readings drop or hold, or " if role in MEASURED else ""
    return f"{NOT_A_NUMBER}: mend it, or pass {others}{ignore}."


def _labels(title: str, cells: Any) -> np.ndarray:
    # NumPy would hold integers with blanks as floats, which have too few digits for long ids.
    if cells.type == pa.string() or (cells.null_count and pa.types.is_integer(cells.type)):
        return labels.ids(cells.cast(pa.string()).fill_null(""))
    return labels.of_array(np.asarray(columnar.to_numpy(title, cells)))


def _dotted(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _decoded(column: Any) -> Any:
    """With every kind of Arrow text as the plain one, and blanks for its nulls."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    return column.cast(pa.string()).fill_null("")

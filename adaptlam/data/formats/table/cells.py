"""A table's cells as the values of their roles. A refusal names the column and the line."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from adaptlam.data import columnar, containers, names
from adaptlam.data.episodes.log import LABELS, MEASURED, TIMES, Column
from adaptlam.data.formats.table import labels, numerals
from adaptlam.data.roles import Roles
from adaptlam.errors import InputError

MIN_ROWS_FOR_THREADS = 20_000
# An LZ4 frame's first bytes in base64, with which RLlib's packed values begin.
_PACKED_BY_RLLIB = "BCJNG"
_NOT_A_NUMBER = "Values must be finite numbers: mend it, or pass --columns 'ignore={}'."


class Cells:
    def __init__(self, roles: Roles, columns: dict[int, Any], where: Callable[[int], str]) -> None:
        """`columns` are Arrow's, by their places in the header, and `where` names a row."""
        self._roles, self._where = roles, where
        self._columns = {place: _decoded(column) for place, column in columns.items()}
        self.warnings: list[str] = []

    def read(self, role: str) -> list[Column]:
        import pyarrow as pa

        places, header = self._roles.places[role], self._roles.header
        with containers.damage_reported(pa.ArrowException):
            if role in TIMES:
                return [Column(header[min(places)], "", self._steps(role))]
            if role in LABELS:
                return [Column(header[place], "", self._labels(place)) for place in places]
            return [
                Column(_dotted(header[place], part), _dotted(name, part), values)
                for (place, name), quick in zip(places.items(), self._quickly(places), strict=True)
                for part, values in self._parts(place, quick).items()
            ]

    def _refuse(self, place: int, row: int | np.integer, remedy: str, fault: str = "") -> NoReturn:
        cell = self._columns[place][int(row)].as_py()
        fault = fault or (repr(str(cell)[:40]) if cell not in (None, "") else "a blank")
        raise InputError(
            f"'{self._roles.header[place]}' has {fault} in {self._where(int(row))}. {remedy}"
        )

    def _labels(self, place: int) -> np.ndarray:
        import pyarrow as pa

        cells, title = self._columns[place], self._roles.header[place]
        if cells.null_count and pa.types.is_integer(cells.type):
            # NumPy would hold them as floats, which have too few digits for long ids.
            cells = cells.cast(pa.string()).fill_null("")
        try:
            if _is_text(cells):
                return labels.of_text(cells)
            return labels.of_array(title, columnar.to_numpy(title, cells))
        except labels.BadCell as error:
            self._refuse(place, error.row, error.remedy)

    def _steps(self, role: str) -> np.ndarray:
        import pyarrow as pa
        from pyarrow import compute

        place, *more = self._roles.places[role]
        cells, title = self._columns[place], self._roles.header[place]
        if more or pa.types.is_time(cells.type):
            parts = [self._columns[own].cast(pa.string()).fill_null("") for own in (place, *more)]
            cells = compute.binary_join_element_wise(*parts, " ")
        if not _is_text(cells):
            return labels.times_of_array(title, columnar.to_numpy(title, cells))
        if labels.are_times(cells):
            try:
                values, assumed = labels.times(cells)
            except labels.BadCell as error:
                self._refuse(place, error.row, error.remedy)
            self.warnings += [f"'{title}' {assumed}"] * bool(assumed and role == "step")
            return values
        if role == "step" and not numerals.matches(numerals.tidy(cells[:64]), r"^\W*\d").any():
            self._roles.tentative.add(role)
            self.warnings.append(
                f"'{title}' holds neither numbers nor dates, so it was not used to order the rows."
            )
        (quick,) = self._quickly([place])
        return self._numbers(place) if quick is None else quick

    def _quickly(self, places: Collection[int]) -> list[np.ndarray | None]:
        """The values of each column of text that holds nothing but plain numbers."""
        import pyarrow as pa

        columns = [self._columns[place] for place in places]
        cast = partial(_cast, decimal_comma=self._decimal_comma)
        if len(columns) == 1 or len(columns[0]) < MIN_ROWS_FOR_THREADS:
            return list(map(cast, columns))
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return list(pool.map(cast, columns))

    def _parts(self, place: int, quick: np.ndarray | None) -> dict[str, np.ndarray]:
        """A column's values `[N, ...]`, or those of each field if it holds records."""
        cells = self._columns[place]
        if _is_text(cells):
            return {"": self._numbers(place) if quick is None else quick}
        parts = dict(names.leaves(columnar.to_numpy(self._roles.header[place], cells)))
        if not parts or any(values.dtype.kind not in "biuf" for values in parts.values()):
            remedy = _NOT_A_NUMBER.format(self._roles.header[place])
            self._refuse(place, 0, remedy, "something other than numbers")
        return parts

    def _numbers(self, place: int) -> np.ndarray:
        """A column of text as numbers `[N]` or vectors `[N, D]`, with NaN in blank cells."""
        cells = self._columns[place]
        if cells[0].as_py().startswith(_PACKED_BY_RLLIB):
            raise InputError(
                f"RLlib has compressed '{self._roles.header[place]}' into pickles, which are never "
                "loaded. Record it with output_compress_columns=[], or if you trust it, expand the "
                "column with ray.rllib.utils.compression.unpack and save it again."
            )
        # A column that needs more work is often one of flags, with few distinct cells.
        coded = cells.combine_chunks().dictionary_encode()
        rows = np.asarray(coded.indices)

        def refuse(number: int | np.integer, remedy: str, fault: str = "") -> NoReturn:
            self._refuse(place, (rows == number).argmax(), remedy, fault)

        text = numerals.tidy(coded.dictionary)
        parse = self._vectors if self._holds_vectors(text) else self._scalars
        return parse(place, text, refuse)[rows]

    def _holds_vectors(self, text: Any) -> bool:
        """One number in round brackets is a negative one."""
        filled = text.filter(~numerals.matches(text, f"^({numerals.MISSING})?$"))[:1]
        vector = numerals.matches(filled, r"(?s)^(np\.)?(array|tensor)?[\[(].*[\])]$").any()
        number = r"^\(\d[\d.]*(,\d+)?\)$" if self._decimal_comma else r"^\(\d[\d.]*\)$"
        grouped = numerals.matches(filled, r"^\([1-9]\d{0,2}(,\d{3})+\.\d+\)$").any()
        mixed = grouped and numerals.matches(text, r"^\d").any()
        return bool(vector and not numerals.matches(filled, number).any() and not mixed)

    def _vectors(self, place: int, text: Any, refuse: Callable[..., NoReturn]) -> np.ndarray:
        """As Python, NumPy and PyTorch print them: [1.0, 2.0], [1. 2.] or tensor([1., 2.])."""
        from pyarrow import compute

        wrapping = r"(dtype|device|grad_fn)=[^,)]*|np\.\w+|array|tensor|[\[\](),;]"
        bare = compute.utf8_trim_whitespace(compute.replace_substring_regex(text, wrapping, " "))
        lists = compute.utf8_split_whitespace(bare)
        lengths = np.asarray(compute.list_value_length(lists))
        owners = np.repeat(np.arange(len(lengths)), lengths)
        values = self._plain(place, lists.flatten(), lambda at, *more: refuse(owners[at], *more))
        empty = (lengths == 1) & (values != values)[np.cumsum(lengths) - 1]
        size = lengths[(~empty).argmax()]
        if len(odd := np.flatnonzero((lengths != size) & ~empty)):
            refuse(odd[0], "Mend it.", f"{lengths[odd[0]]} values, not {size},")
        return np.repeat(values, np.where(empty[owners], size, 1)).reshape(len(lengths), -1)

    def _scalars(self, place: int, text: Any, refuse: Callable[..., NoReturn]) -> np.ndarray:
        from pyarrow import compute

        text = numerals.without_groups(numerals.with_leading_minus(text), " '")
        if unit := numerals.unit(text):
            text = numerals.without_unit(text, unit)
            self.warnings.append(
                f"Every cell of '{self._roles.header[place]}' has the unit '{unit}'. The numbers "
                "were read as they stand."
            )
        if self._decimal_comma:
            # 1.234 may come from another system's export, unless its column has decimal commas.
            if numerals.shows_decimal([text], ","):
                text = numerals.without_groups(text, ".")
            doubtful, mark = numerals.matches(text, r"^[\d,+-]*\.\d"), "point"
        else:
            if self._decimal_point:
                text = numerals.without_groups(text, ",")
            doubtful, mark = numerals.matches(text, r"^[\d.+-]*,\d"), "comma"
        if doubtful.any():
            refuse(
                doubtful.argmax(),
                f"That {mark} could mark decimals or thousands. Save the numbers with one decimal "
                "mark and no thousands separators.",
            )
        return self._plain(place, compute.replace_substring(text, ",", "."), refuse)

    def _plain(self, place: int, text: Any, refuse: Callable[..., NoReturn]) -> np.ndarray:
        from pyarrow import compute

        text = numerals.with_flags_as_digits(text)
        blank = numerals.matches(text, "^$")
        if (wrong := ~numerals.matches(text, numerals.NUMBER) & ~blank).any():
            refuse(wrong.argmax(), _NOT_A_NUMBER.format(self._roles.header[place]))
        values = numerals.cast(compute.if_else(blank, "nan", text))
        assert values is not None
        return values

    def _measured_text(self) -> list[Any]:
        places = {place for role in MEASURED for place in self._roles.places.get(role, ())}
        places |= self._roles.places.get("step", {}).keys()
        return [self._columns[place] for place in sorted(places) if _is_text(self._columns[place])]

    @cached_property
    def _decimal_point(self) -> bool:
        """One file has one convention, so all its numbers have a say."""
        return numerals.shows_decimal(self._measured_text(), ".")

    @cached_property
    def _decimal_comma(self) -> bool:
        return not self._decimal_point and numerals.shows_decimal(self._measured_text(), ",")


def _cast(cells: Any, decimal_comma: bool) -> np.ndarray | None:
    from pyarrow import compute

    if not _is_text(cells) or (decimal_comma and numerals.contains(cells, ".")):
        return None
    if decimal_comma:
        cells = compute.replace_substring(cells, ",", ".")
    values = numerals.cast(cells)
    return numerals.cast(compute.ascii_trim_whitespace(cells)) if values is None else values


def _dotted(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _is_text(cells: Any) -> bool:
    import pyarrow as pa

    return bool(cells.type == pa.string())


def _decoded(column: Any) -> Any:
    """With every kind of Arrow text as the plain one, and blanks for its nulls."""
    import pyarrow as pa

    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    text = column.cast(pa.string())
    return text.fill_null("") if text.null_count else text

"""Finding the table in a CSV or TSV file. pyarrow splits every row into cells."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adaptlam.data import roles
from adaptlam.data.formats.table import numerals, text
from adaptlam.errors import InputError
from adaptlam.settings.fields import Columns

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 100
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|\Z)")
_TOTALS = r"(?i)^(grand |sub ?)?(totals?|sum|summe|gesamt|mean|average|avg):?$"


@dataclass
class Table:
    roles: roles.Roles
    columns: dict[int, Any]
    """By place, the cells of each column with a role, as Arrow text."""
    lines: np.ndarray
    dropped: dict[str, int] = field(default_factory=dict)

    def where(self, row: int) -> str:
        return f"line {self.lines[row]}"


@dataclass
class _Rows:
    """Rows with the same number of cells, and the number of each among all the rows, from 0."""

    cells: Any
    numbers: np.ndarray


def read(content: bytes, mapping: Columns) -> Table:
    """`content` is UTF-8."""
    import pyarrow as pa

    skipped, delimiter, header, usual = _find_header(content, mapping)
    found = roles.of_table(header, mapping)
    groups = _split(content, delimiter, usual)
    lines = _line_numbers(content, groups, delimiter, len(header))
    tables, numbers, faults = [], [], []
    for group in groups:
        kept = (group.numbers > skipped) & ~_not_data(group.cells, header)
        if kept.any():
            cells = _rows_of(group.cells, kept)
            faults += _wrong_width(cells, lines[group.numbers[kept]], found)
            padding = pa.repeat("", len(cells))
            columns = [cells[p] if p < cells.num_columns else padding for p in (0, *found.used)]
            tables.append(pa.table(columns, names=["first", *map(str, found.used)]))
            numbers.append(group.numbers[kept])
    if faults:
        raise InputError(min(faults)[1])
    if not tables:
        raise InputError("It has a header but no rows. Export it again.")
    body, order = pa.concat_tables(tables), np.argsort(np.concatenate(numbers), kind="stable")
    body, lines = (
        body.take(order) if len(tables) > 1 else body,
        lines[np.concatenate(numbers)[order]],
    )
    dropped = {}
    if len(body) > 1 and _holds_units(body.slice(0, 1), found):
        body, lines, dropped["the units below the header"] = body.slice(1), lines[1:], 1
    while len(body) > 1 and _holds_totals(body["first"]):
        body, lines = body.slice(0, len(body) - 1), lines[:-1]
        dropped["the totals below the table"] = dropped.get("the totals below the table", 0) + 1
    return Table(found, {place: body[str(place)] for place in found.used}, lines, dropped)


def _parse(content: bytes, delimiter: str, width: int) -> tuple[Any, list[Any]]:
    """The rows of `width` cells as a table of text, and pyarrow's account of the others."""
    import pyarrow as pa
    from pyarrow import csv

    names, others = list(map(str, range(width))), []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    def parse(handler: Any) -> Any:
        return csv.read_csv(
            pa.BufferReader(content),
            # Only on one thread does pyarrow number the rows that it sets aside.
            csv.ReadOptions(
                use_threads=not handler, block_size=text.LONGEST_ROW, column_names=names
            ),
            csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handler,
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )

    if len(content) > text.LONGEST_ROW and pa.cpu_count() > 1:
        with suppress(pa.ArrowInvalid):
            return parse(None), []
    try:
        return parse(set_aside), others
    except pa.ArrowInvalid:
        raise InputError(_too_long()) from None


def _too_long() -> str:
    return (
        f"It has a row of over {text.LONGEST_ROW >> 20} MiB, the limit. Look for a quote that is "
        "never closed."
    )


def _split(content: bytes, delimiter: str, usual: int) -> list[_Rows]:
    """All rows, grouped by their number of cells. Most should have the `usual` number."""
    if content.find(b' "', 0, content.rfind(b'"') + 1) >= 0:
        # pyarrow takes a quote for one only at the very start of a cell.
        content = re.sub(rb'(\n|%b) +"' % re.escape(delimiter.encode()), rb'\1"', content)
    table, others = _parse(content, delimiter, usual)
    by_width = defaultdict(list)
    for row in others:
        by_width[row.actual_columns].append(row)
    numbers = np.arange(len(table) + len(others))
    groups = [_Rows(table, np.delete(numbers, [row.number - 1 for row in others]))]
    if len(by_width) > MAX_TITLE_LINES or max(by_width, default=0) > 2 * roles.MAX_COLUMNS:
        raise InputError(
            f"Its rows have over {MAX_TITLE_LINES} different numbers of cells, or over "
            f"{roles.MAX_COLUMNS:,} columns, the limit. Give every row the header's cells."
        )
    for width, rows in by_width.items():
        # The first line end keeps pyarrow from taking a joined file's byte-order mark away.
        joined = "\n".join(["", *(row.text for row in rows)]).encode()
        cells = _parse(joined, delimiter, width)[0].slice(1)
        groups.append(_Rows(cells, np.array([row.number - 1 for row in rows[: len(cells)]], int)))
    return groups


def _find_header(content: bytes, mapping: Columns) -> tuple[int, str, list[str], int]:
    """The widest row near the top that names the rewards. A title may hold that word too.

    Gives its number, the delimiter, its names, and the usual number of cells in the rows below.
    """
    end = 0
    for _, line in zip(range(MAX_TITLE_LINES), _LINE.finditer(content), strict=False):
        if line.end() > text.LONGEST_ROW:
            break
        end = line.end()
    if not end and content:
        raise InputError(_too_long())
    readings, top = [], content[:end]
    for delimiter in (own for own in DELIMITERS if own.encode() in top):
        groups = _split(top, delimiter, 1)
        widths = {n: g.cells.num_columns for g in groups for n in g.numbers.tolist()}
        for number, header in _rows_with_words(groups):
            words = sum(any(c.isalpha() for c in name[:1] + name[-1:]) for name in header)
            width = sum(map(bool, header))
            fit = (min(width - 1, roles.named_in(header, mapping)), words > 1, width, -number)
            readings.append((fit, number, delimiter, header, widths))
    if not readings or not (best := max(readings, key=lambda reading: reading[0]))[0][1]:
        raise InputError(
            "It is text, but no line near the top is a header. Put the names of the columns "
            "above them, separated by commas, semicolons or tabs."
        )
    _, number, delimiter, header, widths = best
    below = Counter(width for own, width in widths.items() if own >= number and width > 1)
    return number, delimiter, header, below.most_common(1)[0][0]


def _rows_with_words(groups: list[_Rows]) -> list[tuple[int, list[str]]]:
    found = []
    for group in (group for group in groups if group.cells.num_columns > 1):
        rows = zip(*(column.to_pylist() for column in group.cells.columns), strict=True)
        for number, row in zip(group.numbers.tolist(), rows, strict=True):
            if re.search(r"[^\W\deE_]", "".join(row)):
                found.append((number, [name.strip() for name in row]))
    return found


def _line_numbers(content: bytes, groups: list[_Rows], delimiter: str, width: int) -> np.ndarray:
    """The line on which each row starts, since a quoted cell may hold line ends."""
    from pyarrow import compute

    breaks = np.zeros(max(group.numbers.max(initial=0) for group in groups) + 2, np.int64)
    spanning = []
    quoted = b'"' in content
    if quoted and _line_ends(content) > len(breaks) - 1 - (content[-1:] != b"\n"):
        for group in groups:
            for column in group.cells.columns:
                counts = compute.count_substring(column, "\n").to_numpy()
                breaks[group.numbers + 1] += counts
                if counts.any():
                    spanning.append((column.filter(counts > 0), group.numbers[counts > 0]))
    lines = np.arange(1, len(breaks) + 1) + np.cumsum(breaks)
    # A quote that is not closed makes one cell of the rows below it.
    between = re.compile(rf"\d{re.escape(delimiter)}(?= ?-?\d)")
    for cells, numbers in spanning:
        for cell, number in zip(cells.to_pylist(), numbers, strict=True):
            below = (len(between.findall(line)) for line in cell.split("\n")[1:])
            if not re.search(r"[\[(]", cell[:20]) and max(below) >= max(2, width // 2):
                raise InputError(
                    f"A quote in line {lines[number]} is not closed, so the rows below it are part "
                    "of one cell. Close or remove it."
                )
    return lines


def _line_ends(content: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))


def _rows_of(cells: Any, kept: np.ndarray) -> Any:
    """Without a copy, if they are all in one stretch."""
    rows = np.flatnonzero(kept)
    return cells.slice(rows[0], len(rows)) if rows[-1] - rows[0] < len(rows) else cells.take(rows)


def _not_data(cells: Any, header: list[str]) -> np.ndarray:
    """Blank rows, comments, code fences, and the header again where logs were joined."""
    import pyarrow as pa
    from pyarrow import compute

    def trimmed(column: Any) -> Any:
        return compute.utf8_trim(column, " \t\r\n\0\x1a\ufeff\N{NO-BREAK SPACE}")

    found, first = np.zeros(len(cells), bool), trimmed(cells[0])
    initial = compute.utf8_slice_codeunits(first, 0, 1)
    suspect = compute.or_(
        compute.is_in(initial, pa.array(["", "#", "`"])), compute.equal(first, header[0])
    )
    if len(rows := np.flatnonzero(suspect)):
        parts = [trimmed(column) for column in cells.take(rows).columns]
        joined = compute.utf8_rtrim(compute.binary_join_element_wise(*parts, "\x1f"), "\x1f")
        # A row may also start with a spreadsheet's #N/A.
        comment = "#" if cells.num_columns < len(header) else "# "
        found[rows] = numerals.matches(joined, rf"^\x1f*({comment}|```|$)")
        found[rows] |= compute.equal(joined, "\x1f".join(header).rstrip("\x1f")).to_numpy()
    return found


def _wrong_width(cells: Any, lines: np.ndarray, found: roles.Roles) -> list[tuple[int, str]]:
    """The first line that lacks a needed cell or fills one beyond the header, with its message."""
    width, names = cells.num_columns, len(found.header)
    needed = [
        place for role in found.places.keys() - found.tentative for place in found.places[role]
    ]
    # The rows that close episodes may stop after their observation.
    outcomes = [place for role in ("actions", "rewards") for place in found.places.get(role, ())]
    closing = len(cells) > 1 and max(found.places["observations"]) < width <= min(outcomes)
    wrong = np.full(len(cells), width <= max(needed) and not closing)
    for place in range(names, width):
        wrong |= ~numerals.matches(cells[place], r"^\s*$")
    if not wrong.any():
        return []
    row = int(wrong.argmax())
    line = int(lines[row])
    cause = "The file may be cut off: mend or remove the line."
    if any(re.search(r"[\[(][^\])]*$", column[row].as_py()) for column in cells.columns):
        cause = 'A vector in it has no quotes: write "[1, 2]", or give each value a column.'
    elif width > names:
        cause = "Check its commas: mend or remove the line."
    return [(line, f"Line {line} has {width} cells but the header has {names}. {cause}")]


def _holds_units(row: Any, found: roles.Roles) -> bool:
    """Whether the observations, action and reward of a row are all units or blank."""
    places = [
        place for role in (*roles.REQUIRED, "rewards") for place in found.places.get(role, ())
    ]
    cells = [row[str(place)][0].as_py().strip().lower() for place in places]
    value = rf"\W*\d+([^/].*)?|.*\d\.\d.*|#.*|-?inf.*|{numerals.MISSING}|true|false"
    return not any(re.fullmatch(value, cell, re.S) for cell in cells) and any(cells)


def _holds_totals(first: Any) -> bool:
    """Whether the last cell of the first column labels a row of totals, and not an episode."""
    return bool(re.match(_TOTALS, first[-1].as_py().strip())) and first[-1] != first[-2]

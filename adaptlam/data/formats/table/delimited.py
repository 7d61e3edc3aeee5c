"""Finding the table in a CSV or TSV file. pyarrow splits the rows into cells."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from adaptlam.data import roles, units
from adaptlam.data.budget import Budget
from adaptlam.data.formats.table import labels, long
from adaptlam.data.formats.table.numerals import MISSING, matches, tidy
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

DELIMITERS = ",;\t|"
MAX_TITLE_LINES, LONGEST_ROW = 100, 2**22
_TOTALS = r"(?i)(grand |sub ?)?(totals?|sum|summe|gesamt|mean|average|avg):?"
_VALUE = rf"(?is)\W*\d+([^/].*)?|.*\d\.\d.*|#.*|-?inf.*|{MISSING}|true|false"


@dataclass
class Table:
    header: list[str]
    cells: Any
    """An Arrow table of text, with blanks where a row is short."""
    lines: np.ndarray
    widths: np.ndarray
    """How many cells each row has."""
    dropped: Counter[str] = field(default_factory=Counter)

    def where(self, row: int) -> str:
        return f"line {self.lines[row]}"

    def row(self, row: int) -> list[str]:
        return [column[row].as_py().strip() for column in self.cells.columns]

    def keep(self, rows: np.ndarray) -> None:
        if not len(rows):
            raise InputError("It has a header but no rows. Export it again.")
        stretch = rows[-1] - rows[0] < len(rows)
        self.cells = self.cells.slice(rows[0], len(rows)) if stretch else self.cells.take(rows)
        self.lines, self.widths = self.lines[rows], self.widths[rows]

    def check_widths(self, needed: int, closing: range = range(0)) -> None:
        """Rows that close episodes have a width in `closing`. A lone one was cut off."""
        closes = (self.widths >= closing.start) & (self.widths < closing.stop)
        short = (self.widths < needed) & ~(closes & (closes.sum() > 1))
        if not (wrong := short | (self.widths > len(self.header))).any():
            return
        row = int(wrong.argmax())
        cause = "The file may be cut off" if short[row] else "Check its commas"
        if any(re.search(r"[\[(][^\])]*$", cell) for cell in self.row(row)):
            cause = "A vector in it has no quotes"
        raise InputError(
            f"Line {self.lines[row]} has {self.widths[row]} cells but the header has "
            f"{len(self.header)}. {cause}: mend or remove the line."
        )


def read(content: bytes, settings: ReadSettings) -> Table:
    """`content` is UTF-8."""
    if settings.header and not re.search(rb"[,;\t|]", content[:LONGEST_ROW]):
        content = re.sub(rb"(?<=\S) +(?=\S)", b"\t", content)
    first, delimiter, header, usual = _find_header(content, settings)
    table = _split(content, delimiter, header, usual)
    table.keep(first + np.flatnonzero(~_not_data(table)[first:]))
    top, is_stated = table.row(0), tuple(header) == settings.header
    if len(table.lines) > 1 and _holds_words(top):
        table.keep(np.arange(1, len(table.lines)))
        table.dropped["the file's own header" if is_stated else "the units below the header"] = 1
        table.header = header if is_stated else list(map(units.titled, header, top))
    # An episode may be called Total too, but has more than one row.
    while len(table.lines) > 1 and re.fullmatch(_TOTALS, label := table.row(-1)[0]):
        if label == table.row(-2)[0]:
            break
        table.keep(np.arange(len(table.lines) - 1))
        table.dropped["the totals below the table"] += 1
    return table


def _holds_words(row: list[str]) -> bool:
    values = any(re.fullmatch(_VALUE, cell) for cell in row[1:]) or labels.DATE.search(row[0])
    return any(row[1:]) and not values


def _rows(text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        rows += islice(reader, MAX_TITLE_LINES)
    return rows


def _find_header(content: bytes, settings: ReadSettings) -> tuple[int, str, list[str], int]:
    """The widest row near the top that names the actions. A title may hold that word too.

    Gives the number of the row below it, the delimiter, the names, and the rows' usual width.
    """
    top = content[:LONGEST_ROW].decode(errors="ignore")
    splits = {delimiter: _rows(top, delimiter) for delimiter in DELIMITERS}

    def fit(delimiter: str, number: int) -> tuple[int, bool, int, int]:
        row = [name.strip() for name in splits[delimiter][number]]
        words = sum(any(c.isalpha() for c in name[:1] + name[-1:]) for name in row)
        if words < 2:
            return 0, False, 0, 0
        named = 3 if long.places(row, settings) else roles.named_in(row, settings.columns)
        return named, True, sum(map(bool, row)), -number

    places = [(own, number) for own, rows in splits.items() for number in range(len(rows))]
    delimiter, number = max(places, key=lambda place: fit(*place), default=(",", 0))
    named, has_words, *_ = fit(delimiter, number) if places else (0, False)
    if settings.header and not named:
        width = len(settings.header)
        widths = {own: list(map(len, splits[own])) for own in reversed(DELIMITERS)}
        delimiter = max(widths, key=lambda own: widths[own].count(width))
        if width not in widths[delimiter]:
            raise InputError(f"--header has {width} names, but no row has as many cells. Mend it.")
        return widths[delimiter].index(width), delimiter, list(settings.header), width
    if not has_words:
        raise InputError(
            "It is text, but no line near the top is a header with commas, semicolons or tabs. "
            "Add one, or name the columns in their order, as in --header time,temp,valve."
        )
    rows = splits[delimiter][number:]
    usual = Counter(len(row) for row in rows if len(row) > 1).most_common(1)[0][0]
    return number + 1, delimiter, [name.strip() for name in rows[0]], usual


def _split(content: bytes, delimiter: str, header: list[str], usual: int) -> Table:
    """All rows. Most should have the `usual` number of cells, and only the others are slow."""
    if (width := max(usual, len(header))) > roles.MAX_COLUMNS:
        raise InputError(roles.TOO_WIDE)
    if content.find(b' "', 0, content.rfind(b'"') + 1) >= 0:
        # pyarrow takes a quote for one only at the very start of a cell.
        content = re.sub(rb'(\n|%b) +"' % re.escape(delimiter.encode()), rb'\1"', content)
    names, odd, budget = list(map(str, range(width))), {}, Budget()

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = next(iter(_rows(row.text, delimiter)), [row.text])
        return "skip"

    try:
        cells = arrow_csv.read_csv(
            pa.BufferReader(content),
            # Only on one thread does pyarrow number the rows that it sets aside.
            arrow_csv.ReadOptions(
                use_threads=False, block_size=LONGEST_ROW, column_names=names[:usual]
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        raise InputError(
            f"It has a row of over {LONGEST_ROW >> 20} MiB, the limit. Look for a quote that is "
            "never closed."
        ) from None
    budget.spend("its rows", [len(cells) + len(odd), width], 8)
    cells = pa.table([*cells.columns, *[pa.repeat("", len(cells))] * (width - usual)], names)
    widths = np.full(len(cells), min(usual, len(header)))
    for place in range(len(header), width):
        widths[~matches(cells[place], r"^\s*$")] = place + 1
    if odd:
        rows = list(odd.values())
        padded = [[row[p] if p < len(row) else "" for row in rows] for p in range(width)]
        overflow = [any(map(str.strip, row[len(header) :])) for row in rows]
        lengths = np.array(list(map(len, rows)))
        widths = np.append(widths, np.where(overflow, lengths, lengths.clip(max=len(header))))
        order = np.argsort(np.append(np.delete(np.arange(len(widths)), list(odd)), list(odd)))
        cells = pa.concat_tables([cells, pa.table(padded, names)]).take(order)
        widths = widths[order]
    lines = _line_numbers(cells, delimiter) if b'"' in content else np.arange(1, len(cells) + 1)
    return Table(header, cells, lines, widths)


def _line_numbers(cells: Any, delimiter: str) -> np.ndarray:
    """The line on which each row starts, since a quoted cell may hold line ends."""
    counts = {p: compute.count_substring(own, "\n").to_numpy() for p, own in enumerate(cells)}
    breaks = sum(counts.values())
    lines = np.arange(1, len(cells) + 1) + np.cumsum(breaks) - breaks
    # A quote that is not closed makes one cell of the rows below it.
    rows_below = rf"^[^\[(]*\n([^\n]*\d[{delimiter}]){{2}} ?-?\d"
    for place in (place for place, own in counts.items() if own.any()):
        if (unclosed := matches(cells[place], rows_below)).any():
            raise InputError(
                f"A quote in line {lines[unclosed.argmax()]} is not closed, so the rows below it "
                "are part of one cell. Close or remove it."
            )
    return lines


def _not_data(table: Table) -> np.ndarray:
    """Blank rows, comments, code fences, and the header again where logs were joined."""
    first, header = tidy(table.cells[0]), tidy(pa.array(table.header)).to_pylist()
    found = matches(first, r"^([#`\x1a]|$)") | compute.equal(first, header[0]).to_numpy()
    rows = np.flatnonzero(found)
    parts = map(tidy, table.cells.take(rows).columns)
    joined = compute.utf8_rtrim(compute.binary_join_element_wise(*parts, "\x1f"), "\x1f\x1a")
    # A whole row may also start with a spreadsheet's #N/A.
    comment = matches(joined, "^#") & (table.widths[rows] < len(header))
    repeated = np.asarray(compute.equal(joined, "\x1f".join(header).rstrip("\x1f")), bool)
    found[rows] = comment | repeated | matches(joined, r"^\x1f*(# |```|$)")
    return found

"""Splitting a CSV or TSV file into a header and columns of text."""

import codecs
import csv
import gzip
import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from adaptlam.data import containers
from adaptlam.data.formats.table import roles
from adaptlam.data.formats.table.cells import Sheet
from adaptlam.errors import InputError
from adaptlam.settings.fields import Columns

MOST_BYTES, LONGEST_LINE, MOST_TITLE_LINES = 2**30, 2**20, 100
DELIMITERS = ",;\t|"
_UTF16 = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_ROWS_AT_ONCE = 4096


def _open(path: Path) -> IO[bytes]:
    zipped = containers.head(path).startswith(b"\x1f\x8b")
    return io.BufferedReader(gzip.open(path)) if zipped else path.open("rb")


def matches(path: Path) -> bool:
    with containers.damage_reported(), _open(path) as stream:
        start = stream.read(512)
    return start.startswith(_UTF16) or not any(byte < 9 or 13 < byte < 26 for byte in start)


def read(path: Path, mapping: Columns) -> Sheet:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(_too_large())
    with containers.damage_reported(), _open(path) as stream:
        encoding = "utf-16" if stream.read(2) in _UTF16 else "utf-8-sig"
        stream.seek(0)
        # Only names can hold other bytes, and one that is garbled matches no role.
        lines = _bounded(io.TextIOWrapper(stream, encoding, errors="replace"))
        start = list(islice(lines, MOST_TITLE_LINES))
        place, delimiter, header = _find_header(start, mapping)
        rest = chain(start[place + 1 :], lines)
        return _body(rest, place + 1, delimiter, roles.assign(header, mapping))


def _too_large() -> str:
    return f"It has over {MOST_BYTES >> 30} GiB of text, the limit. Save it as Parquet or npz."


def _bounded(stream: IO[str]) -> Iterator[str]:
    size = 0
    while line := stream.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise InputError(f"It has a line of over {LONGEST_LINE:,} characters, the limit.")
        if (size := size + len(line)) > MOST_BYTES:
            raise InputError(_too_large())
        yield line


def _find_header(lines: list[str], mapping: Columns) -> tuple[int, str, list[str]]:
    """The widest line that names the rewards. A title may hold that word, or a delimiter."""
    readings = []
    for place, line in enumerate(lines):
        for delimiter in DELIMITERS:
            try:
                row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            header = [name.strip() for name in row]
            words = sum(any(c.isalpha() for c in name[:1] + name[-1:]) for name in header)
            width = sum(map(bool, header))
            fit = (width > 2 and roles.names_rewards(header, mapping), words > 1, width, -place)
            readings.append((fit, place, delimiter, header))
    if not readings or not (best := max(readings))[0][1]:
        raise InputError(
            "It is text, but no line near the top is a header. Put the names of the columns "
            "above them, separated by commas, semicolons or tabs."
        )
    return best[1:]


def _body(lines: Iterator[str], skipped: int, delimiter: str, found: roles.Roles) -> Sheet:
    import pyarrow as pa

    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    header, used = list(found.header), found.used
    numbers: list[int] = []

    def rows() -> Iterator[list[str]]:
        for row in reader:
            text = "".join(row).strip()
            # A row may also start with a spreadsheet's #N/A.
            comment = text.startswith("#") and (text[1:2] == " " or len(row) < len(header))
            # Logs that were joined repeat their header.
            if not text or comment or [cell.strip("\ufeff ") for cell in row] == header:
                continue
            numbers.append(skipped + reader.line_num)
            if len(row) <= used[-1] or "".join(row[len(header) :]).strip():
                cause = "The file may be cut off" if len(row) < len(header) else "Check its commas"
                raise InputError(
                    f"Line {numbers[-1]} has {len(row)} cells but the header has {len(header)}. "
                    f"{cause}: mend or remove the line."
                )
            yield row

    pieces: dict[int, list[Any]] = {place: [] for place in used}
    try:
        remaining = rows()
        while block := list(islice(remaining, _ROWS_AT_ONCE)):
            for place in used:
                pieces[place].append(pa.array([row[place] for row in block], pa.string()))
    except csv.Error as error:
        line = skipped + reader.line_num
        raise InputError(f"Line {line} cannot be read ({error}). Check its quotes.") from None
    if not numbers:
        raise InputError("It has a header but no rows. Export it again.")
    columns = {place: {"": pa.concat_arrays(pieces.pop(place))} for place in used}
    return Sheet(found, columns, "line", np.array(numbers))

"""The content of a text file, which may be gzipped."""

import codecs
import gzip
import io
import re
from pathlib import Path
from typing import IO

from adaptlam.data import containers
from adaptlam.errors import InputError

MAX_BYTES = 2**30
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    zipped = containers.head(path).startswith(b"\x1f\x8b")
    return gzip.GzipFile(path) if zipped else path.open("rb")


def _encoding(start: bytes, given: str | None) -> str:
    """A byte-order mark states the encoding, so one --encoding can serve a job's other table."""
    stated = (name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark))
    return next(stated, given or "utf-8")


def matches(path: Path, encoding: str | None) -> bool:
    """Whether it starts like text, and not like one of the binary formats."""
    with containers.damage_reported(), _open(path) as stream:
        start = stream.read(512)
    if len("\n".encode(_encoding(start, encoding))) > 1 and start[257:262] != b"ustar":
        return True
    # Exports of fixed width pad their cells with NUL, but not their header.
    start = start.partition(b"\n")[0] + start.replace(b"\0", b"")
    return not re.search(rb"[\0-\x08\x0e-\x19]", start)


def read(path: Path, encoding: str | None) -> bytes:
    """The file's text as UTF-8, which is what pyarrow parses."""
    with containers.damage_reported(), _open(path) as stream:
        # Text that is only counted takes no memory, and a file's own size is known at once.
        size = path.stat().st_size
        if isinstance(stream, gzip.GzipFile):
            size = stream.seek(MAX_BYTES + 1) if _claimed_size(path) <= MAX_BYTES else MAX_BYTES + 1
            stream.rewind()
        if size > MAX_BYTES:
            raise InputError(
                f"It has over {MAX_BYTES >> 30} GiB of text, the limit, or is cut off. Save it as "
                "Parquet, or as a folder of smaller files."
            )
        content = stream.read()
    name = _encoding(content, encoding)
    try:
        return content.decode(name).encode()
    except UnicodeError as error:
        at = getattr(error, "start", 0)
        line = content.count(b"\n", 0, at) + 1
        raise InputError(
            f"It is not {name.removesuffix('-sig').upper()} text: line {line} has other bytes. "
            "Name its encoding, as in --encoding cp1252 for Windows in Western Europe, or save it "
            "as UTF-8."
        ) from None


def _claimed_size(path: Path) -> int:
    """What the end of a gzip file says. It is too little for over 4 GiB, and for joined files."""
    with path.open("rb") as file:
        file.seek(-4, io.SEEK_END)
        return int.from_bytes(file.read(), "little")

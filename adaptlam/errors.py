"""The errors a user is meant to see, and making any text fit to be shown."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# Control codes but for tab and newline, marks that reorder a line, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With escapes for what would steer a terminal, or could not be written as UTF-8."""

    def escape(found: re.Match[str]) -> str:
        # Python keeps an undecodable byte of a file's name as U+DC00 plus that byte.
        byte = ord(found[0]) - 0xDC00
        return f"\\x{byte:02x}" if 0x80 <= byte <= 0xFF else ascii(found[0])[1:-1]

    return _UNPRINTABLE.sub(escape, text)


def is_utf8(text: str) -> bool:
    return not re.search("[\ud800-\udfff]", text)


class _Shown(Exception):
    """Messages quote the names of files and columns, which may hold anything."""

    def __init__(self, message: object = "") -> None:
        super().__init__(printable(str(message)))


class InputError(_Shown, ValueError):
    """Bad input, found before any training. The message names the cause and the remedy."""


class RunError(_Shown, RuntimeError):
    """The input was accepted, but the run could not produce a result."""


class DivergedError(RunError):
    """Training left no policy."""


class StorageError(RunError):
    """A disk or a bucket failed. What it held before is whole."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence offering the closest known word, or nothing when none is close."""
    spelled = {own.lower(): own for own in known}
    close = get_close_matches(word.lower(), spelled, n=1)
    return f" Did you mean '{spelled[close[0]]}'?" if close else ""

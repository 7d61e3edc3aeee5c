"""The errors a user is meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input, found before any training. The message names the cause and the remedy."""


class RunError(RuntimeError):
    """The input was accepted, but the run could not produce a result."""


class StorageError(RunError):
    """A disk or a bucket failed. What it held before is whole."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence offering the closest known word, or nothing when none is close."""
    close = get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""

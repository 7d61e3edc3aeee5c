"""How a search picks its next values, and the simplest way: a grid."""

import math
from collections.abc import Sequence
from typing import Protocol

from tuners.history import History


class Strategy(Protocol):
    def start(self, done: History, slots: int) -> int:
        """Take in earlier trials, and say how many may run at once when `slots` could."""

    def ask(self) -> list[float] | None:
        """The values of the next trial, or None when there are no more."""

    def tell(self, value: float, score: float | None) -> None:
        """A value's final score, or None if it failed."""


class Grid:
    """Fixed values, several to a trial, since an objective does them more cheaply together."""

    def __init__(self, values: Sequence[float], most_per_trial: int = 1) -> None:
        self._values, self._most = list(values), most_per_trial
        self._waiting: list[list[float]] = []

    def start(self, done: History, slots: int) -> int:
        tried = {row.value for row in done.final_rows()}
        left = [value for value in self._values if value not in tried]
        # A whole number of waves keeps every slot busy to the end.
        waves = math.ceil(len(left) / (self._most * slots))
        trials = min(len(left), waves * slots)
        self._waiting = [left[first::trials] for first in range(trials)]
        return slots

    def ask(self) -> list[float] | None:
        return self._waiting.pop(0) if self._waiting else None

    def tell(self, value: float, score: float | None) -> None:
        """A grid does not adapt."""


def evenly_spaced(count: int) -> list[float]:
    """`count` values from 0 to 1 inclusive; one value is the middle."""
    return [round(i / (count - 1), 4) for i in range(count)] if count > 1 else [0.5]

"""How a search picks its next points, and the simplest way: a grid."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

from tuners.history import History, Point, Row

Running = Mapping[int, Sequence[Point]]
"""The points of trials that have begun and not ended, by the trials' numbers."""


class Strategy(Protocol):
    def start(self, done: History, slots: int, running: Running | None = None) -> int:
        """Take in earlier trials, and say how many may run at once when `slots` could.

        Those that are `running` count as asked for, and their rounds are still to be told.
        """

    def ask(self) -> list[Point] | None:
        """The points of the next trial, or None when there are no more."""

    def tell(self, row: Row, last: bool) -> bool:
        """Take in one round of one point, and say whether it deserves another."""


class Grid:
    """Fixed points, several to a trial, since an objective does them more cheaply together.

    Only points of the same one of `groups` share a trial.
    """

    def __init__(self, groups: Sequence[Sequence[Point]], most_per_trial: int = 1) -> None:
        self._groups, self._most = groups, most_per_trial
        self._waiting: list[list[Point]] = []

    def start(self, done: History, slots: int, running: Running | None = None) -> int:
        tried = {row.point.id for row in done.final_rows()}
        tried |= {point.id for points in (running or {}).values() for point in points}
        self._waiting = []
        for points in self._groups:
            # A whole number of waves keeps every slot busy to the end.
            waves = math.ceil(len(points) / (self._most * slots))
            trials = min(len(points), waves * slots)
            # Points keep their companions after an interruption, and with them their rounding.
            parts = (points[first::trials] for first in range(trials))
            self._waiting += filter(None, ([p for p in ps if p.id not in tried] for ps in parts))
        return slots

    def ask(self) -> list[Point] | None:
        return self._waiting.pop(0) if self._waiting else None

    def tell(self, row: Row, last: bool) -> bool:
        return True


def evenly_spaced(count: int) -> list[float]:
    """`count` values from 0 to 1 inclusive; one value is the middle."""
    return [round(i / (count - 1), 4) for i in range(count)] if count > 1 else [0.5]

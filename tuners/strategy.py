"""How a search picks its next values, and the simplest way: a grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from tuners.history import History, Row


@dataclass(frozen=True)
class Proposal:
    """One trial: its values, and JSON settings that they share."""

    values: list[float]
    settings: dict[str, Any] = field(default_factory=dict)


class Strategy(Protocol):
    def start(self, done: History, slots: int) -> int:
        """Take in earlier trials, and say how many may run at once when `slots` could."""

    def ask(self) -> Proposal | None:
        """The next trial, or None when there are no more."""

    def tell(self, row: Row, last: bool) -> bool:
        """Take in one round of one value, and say whether it deserves another."""


class Grid:
    """Fixed values, several to a trial, since an objective does them more cheaply together.

    Each of `others` is one value with settings of its own, and so a trial of its own.
    """

    def __init__(
        self, values: Sequence[float], most_per_trial: int = 1, others: Sequence[Proposal] = ()
    ) -> None:
        self._values, self._most, self._others = list(values), most_per_trial, others
        self._waiting: list[Proposal] = []

    def start(self, done: History, slots: int) -> int:
        tried = [Proposal([row.value], row.settings) for row in done.final_rows()]
        # A whole number of waves keeps every slot busy to the end.
        waves = math.ceil(len(self._values) / (self._most * slots))
        trials = min(len(self._values), waves * slots)
        # Values keep their companions after an interruption, and with them their rounding.
        groups = (self._values[first::trials] for first in range(trials))
        left = ([value for value in group if Proposal([value]) not in tried] for group in groups)
        self._waiting = [Proposal(values) for values in left if values]
        self._waiting += [other for other in self._others if other not in tried]
        return slots

    def ask(self) -> Proposal | None:
        return self._waiting.pop(0) if self._waiting else None

    def tell(self, row: Row, last: bool) -> bool:
        return True


def evenly_spaced(count: int) -> list[float]:
    """`count` values from 0 to 1 inclusive; one value is the middle."""
    return [round(i / (count - 1), 4) for i in range(count)] if count > 1 else [0.5]

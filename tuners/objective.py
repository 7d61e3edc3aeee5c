"""What a search optimises."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol

from tuners.history import D, Point


@dataclass(frozen=True)
class Outcome(Generic[D]):
    """One round's result for one point."""

    score: float | None
    """Higher is better. None when this round is not scored, or the point failed."""
    details: D | None = None
    """Kept in the history."""
    payload: Any = None
    """Anything else for the caller, handed over once and not kept."""
    failures: int = 0
    """How many of the point's repeats failed, and are left out of `score`."""

    @property
    def finite_score(self) -> float | None:
        return self.score if self.score is not None and math.isfinite(self.score) else None


class Objective(Protocol):
    """One trial's work, which may cover several points at once."""

    def advance(self, deadline: float | None = None) -> Sequence[Outcome]:
        """Go on to the end of a round, and give an outcome for each point.

        Given a `deadline`, by `time.monotonic`, it may stop part-way and give none: soon after the
        deadline, or sooner at a state that is worth saving. It always makes some progress.
        """

    def save(self, directory: Path) -> None: ...

    def load(self, directory: Path) -> None:
        """Go on from what `save` wrote, keeping this objective's own points."""


ObjectiveFactory = Callable[[Sequence[Point]], Objective]
"""Starts a trial from its points. Its arrays travel through the object store."""

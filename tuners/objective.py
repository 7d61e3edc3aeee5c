"""What a search optimises."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class Outcome:
    """One round's result for one value."""

    score: float | None
    """Higher is better. None when this round is not scored, or the value failed."""
    cost: dict[str, float] = field(default_factory=dict)
    """What the round spent, in any units that add up."""
    details: dict[str, Any] = field(default_factory=dict)
    """JSON data to keep in the history."""
    payload: Any = None
    """Anything else for the caller, handed over once and not kept."""

    @property
    def finite_score(self) -> float | None:
        return self.score if self.score is not None and math.isfinite(self.score) else None


class Objective(Protocol):
    """One trial's work, which may cover several values at once."""

    def advance(self, values: Sequence[float]) -> list[Outcome]:
        """Do one more round with these values."""

    def save(self, directory: Path) -> None: ...

    def load(self, directory: Path) -> None: ...


ObjectiveFactory = Callable[[Sequence[float], dict[str, Any]], Objective]
"""Starts a trial from its values and settings. Its arrays travel through the object store."""

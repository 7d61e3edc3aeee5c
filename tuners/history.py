"""The record of a search."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Row:
    """One value in one round of one trial."""

    trial: int
    round: int
    value: float
    score: float | None
    cost: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    parent: int | None = None
    """The trial whose state this round went on from, when that is another trial."""
    error: str | None = None


@dataclass
class History:
    """The rows of finished trials. A trial enters whole, when it ends or fails."""

    rows: list[Row] = field(default_factory=list)

    def final_rows(self) -> list[Row]:
        """Each trial's last round, in the order of the trials."""
        last: dict[int, int] = {}
        for row in self.rows:
            last[row.trial] = max(row.round, last.get(row.trial, 0))
        return sorted((r for r in self.rows if r.round == last[r.trial]), key=lambda r: r.trial)

    def best(self) -> Row | None:
        """The best final row. Among equal scores, the middle value: it is the safest of them."""
        scores = [row.score for row in self.final_rows() if row.score is not None]
        if not scores:
            return None
        top = max(scores)
        tied = sorted((r for r in self.final_rows() if r.score == top), key=lambda r: r.value)
        return tied[len(tied) // 2]

    def without_errors(self) -> "History":
        """Leaves out trials that raised: they say nothing of their values and deserve a rerun."""
        failed = {row.trial for row in self.rows if row.error}
        return History([row for row in self.rows if row.trial not in failed])

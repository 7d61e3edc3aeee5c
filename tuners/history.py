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
    settings: dict[str, Any] = field(default_factory=dict)
    """Whatever else the trial was started with."""
    stopped: bool = False
    """The trial was given up after this round."""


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

    def completed(self) -> list[Row]:
        """The final rows of the trials that ran to their end and have a score."""
        return [row for row in self.final_rows() if row.score is not None and not row.stopped]

    def best(self) -> Row | None:
        """The best completed row. Among equal scores, the middle value: it is the safest."""
        rows = self.completed()
        top = max((row.score or 0 for row in rows), default=None)
        tied = sorted((row for row in rows if row.score == top), key=lambda row: row.value)
        return tied[len(tied) // 2] if tied else None

    def lineage(self, row: Row) -> list[Row]:
        """The rounds that led to `row` in a population, from the first to `row` itself."""
        by_place = {(r.trial, r.round): r for r in self.rows}
        line = [row]
        while (last := line[-1]).round > 1:
            line.append(
                by_place[last.trial if last.parent is None else last.parent, last.round - 1]
            )
        return line[::-1]

    def without_errors(self) -> "History":
        """Leaves out trials that raised: they say nothing of their values and deserve a rerun."""
        failed = {row.trial for row in self.rows if row.error}
        return History([row for row in self.rows if row.trial not in failed])

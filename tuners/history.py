"""The record of a search."""

import json
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

D = TypeVar("D")
"""What an objective tells of a round besides its score."""


@dataclass(frozen=True)
class Point:
    """A place in the search space."""

    value: float
    settings: dict[str, Any] = field(default_factory=dict)
    """Its other coordinates, as JSON data."""

    @property
    def id(self) -> str:
        """The same before and after it has been stored."""
        return json.dumps([f"{self.value:.8g}", self.settings], sort_keys=True)


@dataclass(frozen=True)
class Row(Generic[D]):
    """One point in one round of one trial."""

    trial: int
    round: int
    point: Point
    score: float | None
    details: D | None = None
    """None when the round raised."""
    parent: int | None = None
    """The trial whose state this round went on from, when that is another trial."""
    error: str | None = None
    stopped: bool = False
    """The trial was given up after this round."""
    node: str | None = None
    """The start of the id of the Ray node that did the round."""
    failures: int = 0
    """How many of the point's repeats failed. A row with more ranks lower, whatever its score."""

    @property
    def whole_score(self) -> float | None:
        """None where some repeats failed: a mean over the survivors flatters the point."""
        return None if self.failures else self.score

    @property
    def rank(self) -> tuple[int, float]:
        """Among rows with a score, higher is better."""
        return -self.failures, self.score or 0


@dataclass
class History(Generic[D]):
    """The rows of finished trials. A trial enters whole, when it ends or fails."""

    rows: list[Row[D]] = field(default_factory=list)

    def final_rows(self) -> list[Row[D]]:
        """Each trial's last round, in the order of the trials."""
        last: dict[int, int] = {}
        for row in self.rows:
            last[row.trial] = max(row.round, last.get(row.trial, 0))
        return sorted((r for r in self.rows if r.round == last[r.trial]), key=lambda r: r.trial)

    def completed(self) -> list[Row[D]]:
        """The final rows of the trials that ran to their end and have a score."""
        return [row for row in self.final_rows() if row.score is not None and not row.stopped]

    def best(self) -> Row[D] | None:
        """The best completed row. Among equals, the middle value: it is the safest."""
        rows = self.completed()
        top = max((row.rank for row in rows), default=None)
        tied = sorted((row for row in rows if row.rank == top), key=lambda row: row.point.value)
        return tied[len(tied) // 2] if tied else None

    def lineage(self, row: Row[D]) -> list[Row[D]]:
        """The rounds that led to `row` in a population, from the first to `row` itself."""
        by_place = {(r.trial, r.round): r for r in self.rows}
        line = [row]
        while (last := line[-1]).round > 1:
            line.append(
                by_place[last.trial if last.parent is None else last.parent, last.round - 1]
            )
        return line[::-1]

    def without_errors(self) -> "History[D]":
        """Leaves out trials that raised: they say nothing of their values and deserve a rerun."""
        failed = {row.trial for row in self.rows if row.error}
        return History([row for row in self.rows if row.trial not in failed])

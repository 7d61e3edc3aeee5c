"""The state of a search, wherever its trials run."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tuners.history import History, Point, Row
from tuners.objective import ObjectiveFactory, Outcome
from tuners.strategy import Strategy

# A trial whose worker keeps dying is probably what kills it.
TRIES = 3


@dataclass(frozen=True)
class Trial:
    number: int
    points: list[Point]


class Search:
    """Hands out trials, records their rounds, and keeps the strategy in step with the history.

    It goes on from the trials in `done`. `on_outcome` sees every round of every point, and
    `on_trial` sees the history whenever a trial joins it.
    """

    def __init__(
        self,
        strategy: Strategy,
        rounds: int,
        done: History | None = None,
        on_outcome: Callable[[Row, Outcome], None] | None = None,
        on_trial: Callable[[History], None] | None = None,
    ) -> None:
        self.history: History = done.without_errors() if done else History()
        self.running: dict[int, list[Row]] = {}
        self._strategy, self.rounds = strategy, rounds
        self._on_outcome, self._on_trial = on_outcome, on_trial
        self._number = max((row.trial for row in self.history.rows), default=-1)
        self._next: list[Point] | None = None
        self._again: list[Trial] = []
        self._losses: Counter[int] = Counter()

    def start(self, slots: int) -> int:
        """How many trials may run at once, when `slots` could."""
        return self._strategy.start(self.history, slots)

    def has_work(self) -> bool:
        if self._again:
            return True
        self._next = self._next or self._strategy.ask()
        return self._next is not None

    def suggest(self) -> Trial | None:
        if self._again:
            return self._again.pop(0)
        if not self.has_work():
            return None
        assert self._next
        self._number += 1
        self.running[self._number] = []
        points, self._next = self._next, None
        return Trial(self._number, points)

    def record(self, trial: Trial, outcomes: Sequence[Outcome], node: str | None = None) -> bool:
        """Take in a trial's next round, and say whether the trial goes on."""
        rows = [
            replace(row, score=outcome.finite_score, details=outcome.details, node=node)
            for row, outcome in zip(self._next_rows(trial), outcomes, strict=True)
        ]
        if self._on_outcome:
            for row, outcome in zip(rows, outcomes, strict=True):
                self._on_outcome(row, outcome)
        return self._add(rows, last=rows[0].round == self.rounds)

    def fail(self, trial: Trial, error: str) -> None:
        if trial.number in self.running:
            self._add([replace(row, error=error) for row in self._next_rows(trial)], last=True)

    def lose(self, trial: Trial, error: str) -> None:
        """The trial's worker has died, so it starts again."""
        self._losses[trial.number] += 1
        if self._losses[trial.number] >= TRIES:
            self.fail(trial, error)
        elif trial.number in self.running:
            self.running[trial.number] = []
            self._again.append(trial)

    def _next_rows(self, trial: Trial) -> list[Row]:
        round_ = len(self.running[trial.number]) // len(trial.points) + 1
        return [Row(trial.number, round_, point, None) for point in trial.points]

    def _add(self, rows: list[Row], last: bool) -> bool:
        wanted = [self._strategy.tell(row, last) for row in rows]
        stopped = not last and not any(wanted)
        self.running[rows[0].trial] += [replace(row, stopped=stopped) for row in rows]
        if not last and not stopped:
            return True
        self.history.rows += self.running.pop(rows[0].trial)
        if self._on_trial:
            self._on_trial(self.history)
        return False


def in_process(factory: ObjectiveFactory, search: Search) -> None:
    """Run the search's trials one after another, without Ray."""
    search.start(1)
    while trial := search.suggest():
        objective = factory(trial.points)
        while search.record(trial, objective.advance()):
            pass

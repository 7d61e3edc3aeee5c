"""The state of a search, wherever its trials run."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tuners.checkpoints import Checkpoint, CheckpointStore, Latest, Pacer, State, restore, state_of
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

    It goes on from the trials in `done`, and from the checkpoints in `store`. `on_outcome` sees
    every round of every point, and `on_trial` sees the history whenever a trial joins it.
    """

    def __init__(
        self,
        strategy: Strategy,
        rounds: int,
        done: History | None = None,
        on_outcome: Callable[[Row, Outcome], None] | None = None,
        on_trial: Callable[[History], None] | None = None,
        store: CheckpointStore | None = None,
    ) -> None:
        self.history: History = done.without_errors() if done else History()
        self._latest = Latest(store)
        ended = {key for row in self.history.rows for key in (row.trial, row.point.id)}
        for kept in list(self._latest.by_trial.values()):
            # A search can be killed after it records a trial and before it drops its checkpoint.
            if ended & {kept.trial, *(point.id for point in kept.points)}:
                self._latest.drop(kept.trial)
        begun = self._latest.by_trial.values()
        self.running: dict[int, list[Row]] = {kept.trial: list(kept.rows) for kept in begun}
        self._strategy, self.rounds = strategy, rounds
        self._on_outcome, self._on_trial = on_outcome, on_trial
        self._number = max([-1, *self.running, *(row.trial for row in self.history.rows)])
        self._next: list[Point] | None = None
        self._again = [Trial(kept.trial, kept.points) for kept in begun]
        self._losses: Counter[int] = Counter()

    def start(self, slots: int) -> int:
        """How many trials may run at once, when `slots` could."""
        begun = {trial.number: trial.points for trial in self._again}
        at_once = self._strategy.start(self.history, slots, begun)
        self._again = [trial for trial in self._again if self._tell_again(trial)]
        return at_once

    def _tell_again(self, trial: Trial) -> bool:
        """Give the strategy the rounds in a checkpoint, and say whether the trial still goes on."""
        rows, self.running[trial.number], size = self.running[trial.number], [], len(trial.points)
        return all(self._add(rows[k : k + size], last=False) for k in range(0, len(rows), size))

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

    def state_for(self, trial: Trial) -> State | None:
        """What a trial that `suggest` has given is to go on from."""
        kept = self._latest.by_trial.get(trial.number)
        return kept.state if kept else None

    def keep(self, trial: Trial, state: State) -> None:
        """Take in a running trial's state, which follows the rounds recorded so far."""
        rows = list(self.running[trial.number])
        self._latest.keep(Checkpoint(trial.number, trial.points, rows, state))

    def record(self, trial: Trial, outcomes: Sequence[Outcome], node: str | None = None) -> bool:
        """Take in a trial's next round, and say whether the trial goes on."""
        rows = [
            replace(row, score=x.finite_score, failures=x.failures, details=x.details, node=node)
            for row, x in zip(self._next_rows(trial), outcomes, strict=True)
        ]
        if self._on_outcome:
            for row, outcome in zip(rows, outcomes, strict=True):
                self._on_outcome(row, outcome)
        return self._add(rows, last=rows[0].round == self.rounds)

    def fail(self, trial: Trial, error: str) -> None:
        if trial.number in self.running:
            self._add([replace(row, error=error) for row in self._next_rows(trial)], last=True)

    def lose(self, trial: Trial, error: str) -> None:
        """The trial's worker has died, so it starts again from its checkpoint."""
        self._losses[trial.number] += 1
        if self._losses[trial.number] >= TRIES:
            self.fail(trial, error)
        elif trial.number in self.running:
            kept = self._latest.by_trial.get(trial.number)
            self.running[trial.number] = list(kept.rows) if kept else []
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
        self._latest.drop(rows[0].trial)
        return False


def in_process(factory: ObjectiveFactory, search: Search) -> None:
    """Run the search's trials one after another, without Ray."""
    search.start(1)
    pacer = Pacer()
    while trial := search.suggest():
        objective = factory(trial.points)
        if state := search.state_for(trial):
            restore(objective, state)
        pacer.restart()
        while not (found := objective.advance(pacer.deadline)) or search.record(trial, found):
            if pacer.begin_if_due():
                search.keep(trial, state_of(objective))
                pacer.end()

"""The bookkeeping of a search, wherever its trials run."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from tuners.history import History, Row
from tuners.objective import ObjectiveFactory, Outcome
from tuners.strategy import Proposal, Strategy

# A trial whose worker keeps dying is probably what kills it.
TRIES = 3


class Ledger:
    """Hands out trials, records their rounds, and keeps the strategy in step with the history.

    It goes on from the trials in `done`. `on_outcome` sees every round of every value, and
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
        self.history = done.without_errors() if done else History()
        self.running: dict[int, list[Row]] = {}
        self._strategy, self._rounds = strategy, rounds
        self._on_outcome, self._on_trial = on_outcome, on_trial
        self._number = max((row.trial for row in self.history.rows), default=-1)
        self._next: Proposal | None = None
        self._again: list[dict[str, Any]] = []
        self._losses: Counter[int] = Counter()

    def start(self, slots: int) -> int:
        """How many trials may run at once, when `slots` could."""
        return self._strategy.start(self.history, slots)

    def has_work(self) -> bool:
        if self._again:
            return True
        self._next = self._next or self._strategy.ask()
        return self._next is not None

    def suggest(self) -> dict[str, Any] | None:
        """The next trial's config."""
        if self._again:
            return self._again.pop(0)
        if not self.has_work():
            return None
        assert self._next
        self._number += 1
        self.running[self._number] = []
        proposal, self._next = self._next, None
        return {"number": self._number, "rounds": self._rounds} | asdict(proposal)

    def record(self, config: dict[str, Any], outcomes: list[Outcome]) -> bool:
        """Take in a trial's next round, and say whether the trial goes on."""
        blanks = self._next_rows(config)
        rows = [
            replace(row, score=outcome.finite_score, cost=outcome.cost, details=outcome.details)
            for row, outcome in zip(blanks, outcomes, strict=True)
        ]
        if self._on_outcome:
            for row, outcome in zip(rows, outcomes, strict=True):
                self._on_outcome(row, outcome)
        return self._add(rows, last=rows[0].round == self._rounds)

    def fail(self, config: dict[str, Any], error: str) -> None:
        if config["number"] in self.running:
            self._add([replace(row, error=error) for row in self._next_rows(config)], last=True)

    def lose(self, config: dict[str, Any], error: str) -> None:
        """The trial's worker has died, so it starts again."""
        number = config["number"]
        self._losses[number] += 1
        if self._losses[number] >= TRIES:
            self.fail(config, error)
        elif number in self.running:
            self.running[number] = []
            self._again.append(config)

    def _next_rows(self, config: dict[str, Any]) -> list[Row]:
        number, values = config["number"], config["values"]
        round_ = len(self.running[number]) // len(values) + 1
        return [Row(number, round_, value, None, settings=config["settings"]) for value in values]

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


def in_process(factory: ObjectiveFactory, ledger: Ledger) -> None:
    """Run the ledger's trials one after another, without Ray."""
    ledger.start(1)
    while config := ledger.suggest():
        objective = factory(config["values"], config["settings"])
        while ledger.record(config, objective.advance(config["values"])):
            pass

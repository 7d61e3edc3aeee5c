"""The bookkeeping of a search, wherever its trials run."""

import math
from collections.abc import Callable
from typing import Any

from tuners.history import History, Row
from tuners.objective import ObjectiveFactory, Outcome
from tuners.strategy import Strategy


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
        on_outcome: Callable[[float, Outcome], None] | None = None,
        on_trial: Callable[[History], None] | None = None,
    ) -> None:
        self.history = done.without_errors() if done else History()
        self.running: dict[int, list[Row]] = {}
        self._strategy, self._rounds = strategy, rounds
        self._on_outcome, self._on_trial = on_outcome, on_trial
        self._number = max((row.trial for row in self.history.rows), default=-1)
        self._next: list[float] | None = None

    def start(self, slots: int) -> int:
        """How many trials may run at once, when `slots` could."""
        return self._strategy.start(self.history, slots)

    def has_work(self) -> bool:
        self._next = self._next or self._strategy.ask()
        return self._next is not None

    def suggest(self) -> dict[str, Any] | None:
        """The next trial's config."""
        if not self.has_work():
            return None
        self._number += 1
        self.running[self._number] = []
        values, self._next = self._next, None
        return {"number": self._number, "values": values, "rounds": self._rounds}

    def record(self, config: dict[str, Any], round_: int, outcomes: list[Outcome]) -> None:
        number = config["number"]
        for value, outcome in zip(config["values"], outcomes, strict=True):
            score = outcome.score
            score = score if score is not None and math.isfinite(score) else None
            row = Row(number, round_, value, score, outcome.cost, outcome.details)
            self.running[number].append(row)
            if self._on_outcome:
                self._on_outcome(value, outcome)
        if round_ == self._rounds:
            self._finish(number, len(outcomes))

    def fail(self, config: dict[str, Any], error: str) -> None:
        number, values = config["number"], config["values"]
        if number in self.running:
            round_ = len(self.running[number]) // len(values) + 1
            self.running[number] += [Row(number, round_, v, None, error=error) for v in values]
            self._finish(number, len(values))

    def _finish(self, number: int, values: int) -> None:
        rows = self.running.pop(number)
        for row in rows[-values:]:
            self._strategy.tell(row.value, row.score)
        self.history.rows += rows
        if self._on_trial:
            self._on_trial(self.history)


def in_process(factory: ObjectiveFactory, ledger: Ledger) -> None:
    """Run the ledger's trials one after another, without Ray."""
    ledger.start(1)
    while config := ledger.suggest():
        objective = factory(config["values"])
        for round_ in range(1, config["rounds"] + 1):
            ledger.record(config, round_, objective.advance(config["values"]))

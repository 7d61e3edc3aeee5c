"""Population-based search on Ray Tune's PBT and PB2 schedulers."""

import random
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining
from ray.tune.search import BasicVariantGenerator

from tuners import runner
from tuners.cluster import Resources
from tuners.errors import SearchError
from tuners.history import History, Row
from tuners.objective import ObjectiveFactory, Outcome
from tuners.trainable import Round

# How far a copy's value moves from its donor's.
STEP = (0.05, 0.25)


@dataclass(frozen=True)
class Population:
    """After each round but the last, the worst quarter go on from copies of the best quarter."""

    kind: Literal["pbt", "pb2"]
    values: Sequence[float]
    """Where the members start."""
    rounds: int
    seed: int

    def evolve(
        self,
        factory: ObjectiveFactory,
        resources: Resources,
        folder: Path,
        on_outcome: Callable[[Row, Outcome], None] | None = None,
    ) -> History:
        """Every round must be scored. Checkpoints pass through `folder`, which all nodes share."""
        census = _Census(len(self.values), self.rounds, on_outcome)
        space = {
            "value": tune.grid_search([float(value) for value in self.values]),
            "inherited": tune.sample_from(lambda config: config["value"]),
            "rounds": self.rounds,
        }
        with _scratch(folder) as storage, _seeded(self.seed), warnings.catch_warnings():
            # PB2 fits a Gaussian process to a handful of points, and says so every time.
            warnings.simplefilter("ignore")
            tuning = {"scheduler": self._scheduler(), "search_alg": _Founders(census)}
            runner.run(factory, resources, census, storage, space, **tuning)
        if census.error:
            raise SearchError(f"A member of the population failed: {census.error}.")
        if not census.complete:
            raise SearchError("Ray Tune stopped before the search had finished.")
        return census.history

    def _scheduler(self) -> PopulationBasedTraining:
        shared: dict[str, Any] = {
            "time_attr": "training_iteration",
            "metric": "score",
            "mode": "max",
            "perturbation_interval": 1,
            "synch": True,
            "log_config": False,
            "custom_explore_fn": explore,
        }
        if self.kind == "pbt":
            return PopulationBasedTraining(**shared)
        from ray.tune.schedulers.pb2 import PB2

        return PB2(hyperparam_bounds={"value": [0.0, 1.0]}, **shared)


def explore(config: dict[str, Any]) -> dict[str, Any]:
    """Move a copy's value by a random step, unless PB2's model has moved it already.

    Tune's own rule multiplies, so it never leaves 0 and goes past 1. PB2 has no model at first.
    """
    value = float(config["value"])
    if not abs(value - config["inherited"]) > 1e-3:
        value, step = config["inherited"], random.uniform(*STEP)
        ways = [way for way, end in ((-1, 0), (1, 1)) if abs(value - end) >= STEP[0]]
        value += random.choice(ways) * step
    value = round(min(max(value, 0.0), 1.0), 3)
    return config | {"value": value, "inherited": value}


class _Census:
    def __init__(
        self, members: int, rounds: int, on_outcome: Callable[[Row, Outcome], None] | None
    ) -> None:
        self.history, self._on_outcome = History(), on_outcome
        self._members, self._rounds = members, rounds
        self.error: str | None = None
        self._numbers: dict[str, int] = {}

    def hear(self, trial: str, config: dict[str, Any], round_: Round) -> bool:
        if round_.error:
            self.error = self.error or round_.error
            return False
        (outcome,) = round_.outcomes
        number = self._numbers.setdefault(trial, len(self._numbers))
        row = Row(
            trial=number,
            round=1 + sum(row.trial == number for row in self.history.rows),
            value=config["value"],
            score=outcome.finite_score,
            cost=outcome.cost,
            details=outcome.details,
            parent=None if round_.parent == trial else self._numbers[round_.parent],
        )
        self.history.rows.append(row)
        if self._on_outcome:
            self._on_outcome(row, outcome)
        return row.round < self._rounds

    @property
    def complete(self) -> bool:
        return len(self.history.rows) == self._members * self._rounds

    def has_given_up(self) -> bool:
        """The other members would wait for ever for one that has failed."""
        return self.error is not None


class _Founders(runner.LocalOnly, BasicVariantGenerator):
    """With no trial left to make, Tune would close its workers whenever all members pause."""

    def __init__(self, census: _Census) -> None:
        super().__init__()
        self._census = census

    def is_finished(self) -> bool:
        return self._census.complete or self._census.has_given_up()


@contextmanager
def _scratch(folder: Path) -> Iterator[str]:
    """Its name is fixed, so that what a killed search left there goes with the next one's."""
    path = folder.absolute() / ".checkpoints"
    try:
        yield str(path)
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The schedulers draw from the global generators, which are the caller's too."""
    before = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])  # noqa: NPY002

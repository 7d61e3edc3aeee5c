"""Population-based search on Ray Tune's PBT and PB2 schedulers."""

import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pyarrow.fs import LocalFileSystem
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining
from ray.tune.search import BasicVariantGenerator

from tuners import runner
from tuners.checkpoints import Checkpoint, CheckpointStore, Latest, State
from tuners.errors import SearchError
from tuners.history import History, Point, Row
from tuners.nodes import Resources
from tuners.objective import ObjectiveFactory, Outcome
from tuners.search import TRIES
from tuners.trainable import CLOCK, RoundReport

# How far a copy's value moves from its donor's.
STEP = (0.05, 0.25)


@dataclass(frozen=True)
class Snapshot:
    """A population after a round that all its members have finished."""

    history: History
    states: Sequence[State]
    scheduler: dict[str, Any] | None = None
    """What the scheduler needs to choose as it would have, as JSON data."""

    @property
    def round(self) -> int:
        return self.history.rows[-1].round


@dataclass(frozen=True)
class Population:
    """After each round but the last, the worst quarter go on from copies of the best quarter."""

    kind: Literal["pbt", "pb2"]
    initial: Sequence[Point]
    """Where the members start. A copy inherits its donor's settings, and explores the value."""
    rounds: int
    seed: int

    def evolve(
        self,
        factory: ObjectiveFactory,
        resources: Resources,
        storage: runner.Storage,
        start: Snapshot | None = None,
        on_outcome: Callable[[Row, Outcome], None] | None = None,
        on_round: Callable[[Snapshot], None] | None = None,
        store: CheckpointStore | None = None,
    ) -> History:
        """Every round must be scored. Checkpoints pass through `storage`, which all nodes share.

        Tune cannot restore a synchronous population, so after an interruption or the loss of a
        worker, a new one takes up the last snapshot. `store` keeps the round that follows it.
        """
        stalls, begun = 0, Latest(store)
        while True:
            generations = _Generations(self, self._scheduler(), start, begun, on_outcome, on_round)
            self._run(factory, resources, storage, generations)
            if generations.complete:
                return generations.history
            if generations.failure is None:
                raise SearchError("Ray Tune stopped before the search had finished.")
            stalls, start = stalls + 1 if generations.latest is start else 1, generations.latest
            if not generations.failure.lost or stalls >= TRIES:
                raise SearchError(
                    f"A member of the population failed: {generations.failure.error}."
                )

    def _run(
        self,
        factory: ObjectiveFactory,
        resources: Resources,
        storage: runner.Storage,
        generations: "_Generations",
    ) -> None:
        points, earlier = generations.initial, []
        if start := generations.latest:
            history = start.history
            earlier = [
                Checkpoint(row.trial, [past.point for past in history.lineage(row)], [row], state)
                for row, state in zip(history.final_rows(), start.states, strict=True)
            ]
        begun = list(generations.begun.by_trial.values())
        members = {"initial": points, "earlier": earlier, "begun": begun}
        values = [float(point.value) for point in points]
        space = {
            "member": tune.grid_search(list(range(len(values)))),
            "value": tune.sample_from(lambda config: values[config["member"]]),
            "inherited": tune.sample_from(lambda config: values[config["member"]]),
        }
        with _emptied(storage), _generators_kept(), warnings.catch_warnings():
            # PB2 fits a Gaussian process to a handful of points, and says so every time.
            warnings.simplefilter("ignore")
            tuning: dict[str, Any] = {
                "scheduler": generations.scheduler,
                "search_alg": _InitialMembers(generations),
                # PB2's observations name their trials, and must still do so after a restart.
                "trial_name_creator": lambda trial: f"member-{trial.config['member']}",
            }
            runner.run(factory, resources, generations, storage, space, members, **tuning)

    def _scheduler(self) -> PopulationBasedTraining:
        shared: dict[str, Any] = {
            "time_attr": CLOCK,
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


class _Generations:
    def __init__(
        self,
        population: Population,
        scheduler: PopulationBasedTraining,
        start: Snapshot | None,
        begun: Latest,
        on_outcome: Callable[[Row, Outcome], None] | None,
        on_round: Callable[[Snapshot], None] | None,
    ) -> None:
        initial, rounds, self._seed = population.initial, population.rounds, population.seed
        self.history: History = History(list(start.history.rows) if start else [])
        self.latest, self.scheduler, self.begun = start, scheduler, begun
        self.initial = [row.point for row in start.history.final_rows()] if start else initial
        self._members, self._rounds, self._resumed = len(initial), rounds, start is not None
        self._on_outcome, self._on_round = on_outcome, on_round
        self.failure: RoundReport | None = None
        self._raised = False
        self._clock = 1 + self._resumed
        """The scheduler's time at the end of the round that is under way."""
        self._numbers: dict[str, int] = {}
        self._states: dict[int, State] = {}

    def on_round(self, trial: str, config: dict[str, Any], round_: RoundReport) -> bool:
        try:
            return self._record(trial, config, round_)
        except Exception:
            self._raised = True
            raise

    def _record(self, trial: str, config: dict[str, Any], round_: RoundReport) -> bool:
        if round_.error:
            self.failure = self.failure or round_
        if self.failure:
            return False
        if trial not in self._numbers:
            # Later on, a trial's config may be a copy of another's.
            self._numbers[trial] = config["member"]
            if self._resumed:
                if len(self._numbers) == self._members and self.latest:
                    _restore(self.scheduler, self.latest.scheduler or {})
                    _reseed(self._seed, self.latest.round)
                return True
        number, line = self._numbers[trial], list(round_.line)
        if not round_.outcomes:
            self.begun.keep(Checkpoint(number, line, [], round_.state))
            return True
        (outcome,) = round_.outcomes
        row: Row = Row(
            trial=number,
            round=1 + sum(row.trial == number for row in self.history.rows),
            point=Point(config["value"], self.initial[config["member"]].settings),
            score=outcome.finite_score,
            failures=outcome.failures,
            node=round_.node,
            details=outcome.details,
            parent=None if round_.parent == trial else self._numbers[round_.parent],
        )
        self.history.rows.append(row)
        if self._on_outcome:
            self._on_outcome(row, outcome)
        self._states[number] = round_.state
        if len(self._states) == self._members:
            states = [self._states.pop(member) for member in range(self._members)]
            memory = _state_of(self.scheduler, self._clock)
            self.latest = Snapshot(History(list(self.history.rows)), states, memory)
            self._clock += 1
            if self._on_round:
                self._on_round(self.latest)
            for member in range(self._members):
                self.begun.drop(member)
            _reseed(self._seed, row.round)
        elif round_.keep:
            self.begun.keep(Checkpoint(number, line, [row], round_.state))
        return row.round < self._rounds

    @property
    def complete(self) -> bool:
        return len(self.history.rows) == self._members * self._rounds

    def has_given_up(self) -> bool:
        """The other members would wait for ever for one that has failed."""
        return self.failure is not None or self._raised


class _InitialMembers(runner.LocalOnly, BasicVariantGenerator):
    """With no trial left to make, Tune would close its workers whenever all members pause."""

    def __init__(self, generations: _Generations) -> None:
        super().__init__()
        self._generations = generations

    def is_finished(self) -> bool:
        return self._generations.complete or self._generations.has_given_up()

    def save_to_dir(self, dirpath: str, session_str: str = "", **more: Any) -> None:
        """Tune would pickle the generations, and with it the caller's callbacks."""


@contextmanager
def _emptied(storage: runner.Storage) -> Iterator[None]:
    """What a killed search left there goes with this one's."""
    try:
        yield
    finally:
        with suppress(OSError):
            (storage.files or LocalFileSystem()).delete_dir(storage.path)


@contextmanager
def _generators_kept() -> Iterator[None]:
    """The schedulers draw from the global generators, which are the caller's too."""
    before = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])  # noqa: NPY002


def _reseed(seed: int, round_: int) -> None:
    """To be called just before a scheduler chooses, so that a resumed search chooses alike.

    In between, Tune shuffles with the same generator, as often as its timing happens to have it.
    """
    words = np.random.SeedSequence([seed, round_]).generate_state(2).tolist()
    random.seed(words[0])
    np.random.seed(words[1])  # noqa: NPY002


def _state_of(scheduler: PopulationBasedTraining, now: int) -> dict[str, Any]:
    """The observations that PB2 fits, as JSON data, just before it chooses at its time `now`."""
    state = {}
    if (seen := getattr(scheduler, "data", None)) is not None and len(seen):
        # A new scheduler sees the latest round again, at its time 1.
        earlier = seen[seen["Time"] < now]
        state["observations"] = earlier.assign(Time=earlier["Time"] - now + 1).to_dict("records")
    return state


def _restore(scheduler: Any, state: dict[str, Any]) -> None:
    """To be called just before a new scheduler chooses for the first time."""
    if state.get("observations"):
        import pandas as pd

        earlier = pd.DataFrame(state["observations"])
        scheduler.data = pd.concat([earlier, scheduler.data], ignore_index=True)

"""Optuna, set up for about ten noisy trials."""

import json
import math
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from tuners.history import History, Row
from tuners.strategy import Proposal, evenly_spaced

NAME = "value"
# Trials closer than this measure the same thing twice.
RESOLUTION = 0.01
MAX_OPENING = 7


class Range(NamedTuple):
    """Where another setting is searched."""

    low: float
    high: float
    log: bool
    usual: float
    """The first trial uses this, or the nearest value in range."""


@dataclass
class Bayesian:
    """Opens with given or evenly spaced values, then lets a model of the scores choose.

    Optuna's own opening is ten random trials, which would use up the whole budget.
    """

    trials: int
    seed: int
    sampler: Literal["gp", "tpe", "random"] = "gp"
    opening: Sequence[float] | None = None
    others: Mapping[str, Range] = field(default_factory=dict)
    prune: bool = False
    """Stop a trial whose score on the way is below the median of finished trials' at that round."""
    seconds: float = math.inf
    """No trial but the first starts later than this after `start`."""

    def __post_init__(self) -> None:
        count = min(self.trials, MAX_OPENING, max(3, math.ceil(self.trials / 2)))
        spaced = evenly_spaced(count) if count != 2 else [0.25, 0.75]
        # The middle goes first, so that pruning has a fair standard and a short budget a safe try.
        spaced.sort(key=lambda value: abs(value - 0.5))
        self._opening = list(dict.fromkeys(spaced if self.opening is None else self.opening))
        self._space = _space(NAME, self.others)
        self._asked: list[float] = []
        self._running: dict[str, optuna.Trial] = {}
        with _quiet():
            pruner = optuna.pruners.MedianPruner(2) if self.prune else optuna.pruners.NopPruner()
            self._study = optuna.create_study(
                direction="maximize", sampler=self._sampler(self.seed), pruner=pruner
            )

    def _sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        if self.sampler == "random":
            return optuna.samplers.RandomSampler(seed)
        kind = optuna.samplers.GPSampler if self.sampler == "gp" else optuna.samplers.TPESampler
        return kind(seed=seed, n_startup_trials=1)

    def start(self, done: History, slots: int) -> int:
        self._study.add_trials(_frozen(done, NAME, self.others))
        self._asked += [row.value for row in done.final_rows()]
        # A resumed search must not draw the same numbers again.
        self._study.sampler = self._sampler(self.seed + len(self._asked))
        self._deadline = time.monotonic() + self.seconds
        # With more at once, the later trials would be chosen before any score is in.
        return min(slots, max(len(self._opening), 1))

    def ask(self) -> Proposal | None:
        late = self._asked and time.monotonic() > self._deadline
        if late or len(self._asked) >= self.trials:
            return None
        with _quiet():
            chosen = self._choose()
            self._study.enqueue_trial(chosen)
            trial = self._study.ask(self._space)
        value, settings = chosen[NAME], {name: chosen[name] for name in self.others}
        self._running[_key(value, settings)] = trial
        self._asked.append(value)
        return Proposal([value], settings)

    def tell(self, row: Row, last: bool) -> bool:
        trial = self._running[_key(row.value, row.settings)]
        with _quiet():
            if row.score is not None:
                trial.report(row.score, row.round)
            if last:
                state = TrialState.FAIL if row.score is None else TrialState.COMPLETE
                self._study.tell(trial, row.score, state)
            elif row.score is not None and trial.should_prune():
                self._study.tell(trial, state=TrialState.PRUNED)
                return False
        return True

    def _choose(self) -> dict[str, float]:
        waiting = [value for value in self._opening if value not in self._asked]
        if waiting and not (self.others and self._asked):
            usual = {name: min(max(r.usual, r.low), r.high) for name, r in self.others.items()}
            return usual | {NAME: waiting[0]}
        trial = self._study.ask(self._space)
        # Withdrawn, since the value that runs may be a neighbour of it.
        self._study.tell(trial, state=TrialState.FAIL)
        return trial.params | {NAME: waiting[0] if waiting else self._untried(trial.params[NAME])}

    def _untried(self, proposal: float) -> float:
        """Trials share their seeds, so a repeated value would repeat its score and add nothing."""
        lattice = evenly_spaced(round(1 / RESOLUTION) + 1)
        distance = {v: min((abs(v - a) for a in self._asked), default=1) for v in lattice}
        # With other settings to vary, a near value is a new trial.
        wanted = RESOLUTION / 2 if self.others else 0.4 / self.trials
        apart = min(wanted, max(distance.values()))
        return min((v for v in lattice if distance[v] >= apart), key=lambda v: abs(v - proposal))


def _key(value: float, settings: dict[str, Any]) -> str:
    return json.dumps([value, settings], sort_keys=True)


def _space(name: str, others: Mapping[str, Range]) -> dict[str, BaseDistribution]:
    ranges = {key: FloatDistribution(r.low, r.high, r.log) for key, r in others.items()}
    return {name: FloatDistribution(0.0, 1.0), **ranges}


def _frozen(history: History, name: str, others: Mapping[str, Range]) -> Iterator[FrozenTrial]:
    for row in history.final_rows():
        own = (r for r in history.rows if (r.trial, r.value) == (row.trial, row.value))
        ended = TrialState.PRUNED if row.stopped else TrialState.COMPLETE
        yield optuna.trial.create_trial(
            state=TrialState.FAIL if row.score is None else ended,
            value=row.score,
            params={name: row.value} | row.settings,
            distributions=_space(name, others),
            user_attrs={"error": row.error} if row.error else {},
            intermediate_values={r.round: r.score for r in own if r.score is not None},
        )


def export_study(history: History, name: str, others: Mapping[str, Range] | None = None) -> bytes:
    """Any search's trials as an SQLite file, which optuna-dashboard opens."""
    from sqlalchemy import URL

    with tempfile.TemporaryDirectory() as scratch, _quiet():
        path = Path(scratch, "study.db")
        url = URL.create("sqlite", database=str(path)).render_as_string()
        storage = optuna.storages.RDBStorage(url)
        study = optuna.create_study(storage=storage, study_name=name, direction="maximize")
        study.add_trials(_frozen(history, name, others or {}))
        storage.remove_session()
        storage.engine.dispose()
        return path.read_bytes()


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(before)

"""Optuna, set up for about ten noisy trials."""

import math
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from tuners.history import History, Point, Row
from tuners.strategy import Running, evenly_spaced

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


class Choice(NamedTuple):
    """Another setting that is one of a few values, usually the first."""

    options: tuple[str | float | None, ...]


Space = Mapping[str, Range | Choice]


@dataclass
class Bayesian:
    """Opens with given or evenly spaced values, then lets a model of the scores choose.

    Optuna's own opening is ten random trials, which would use up the whole budget.
    """

    trials: int
    seed: int
    sampler: Literal["gp", "tpe", "random"] = "gp"
    opening: Sequence[Point] | None = None
    """The first points. Settings that they leave out are usual in the first, and then searched."""
    others: Space = field(default_factory=dict)
    prune: bool = False
    """Stop a trial whose score on the way is below the median of finished trials' at that round."""
    seconds: float = math.inf
    """No trial but the first starts later than this after `start`."""

    def __post_init__(self) -> None:
        count = min(self.trials, MAX_OPENING, max(3, math.ceil(self.trials / 2)))
        spaced = evenly_spaced(count) if count != 2 else [0.25, 0.75]
        # The middle goes first, so that pruning has a fair standard and a short budget a safe try.
        spaced.sort(key=lambda value: abs(value - 0.5))
        self._opening = list(map(Point, spaced) if self.opening is None else self.opening)
        self._space = _space(NAME, self.others)
        self._asked: list[Point] = []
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

    def start(self, done: History, slots: int, running: Running | None = None) -> int:
        ended = {row.trial: row for row in done.final_rows()}
        points = {number: row.point for number, row in ended.items()}
        points |= {number: point for number, (point,) in (running or {}).items()}
        # A timed search can be long to repeat, and no two runs of it agree anyway.
        repeats = self.seconds == math.inf
        with _quiet():
            for number, point in sorted(points.items()):
                if repeats:
                    # Choosing again brings the sampler to the state that it had then.
                    self._choose()
                trial = self._begin(point)
                if number in ended:
                    frozen = _frozen_trial(done, ended[number], NAME, self.others)
                    for round_, score in frozen.intermediate_values.items():
                        trial.report(score, round_)
                    complete = frozen.state == TrialState.COMPLETE
                    self._study.tell(trial, frozen.value if complete else None, frozen.state)
        if not repeats:
            # It must not draw the same numbers again.
            self._study.sampler = self._sampler(self.seed + len(points))
        self._deadline = time.monotonic() + self.seconds
        # With more at once, the later trials would be chosen before any score is in.
        return min(slots, max(len(self._opening), 1))

    def ask(self) -> list[Point] | None:
        late = self._asked and time.monotonic() > self._deadline
        if late or len(self._asked) >= self.trials:
            return None
        with _quiet():
            self._begin(point := self._choose())
        return [point]

    def _begin(self, point: Point) -> optuna.Trial:
        self._study.enqueue_trial({NAME: point.value} | point.settings)
        self._running[point.id] = self._study.ask(self._space)
        self._asked.append(point)
        return self._running[point.id]

    def tell(self, row: Row, last: bool) -> bool:
        trial, score = self._running[row.point.id], row.whole_score
        with _quiet():
            if score is not None:
                trial.report(score, row.round)
            if last:
                state = TrialState.FAIL if score is None else TrialState.COMPLETE
                self._study.tell(trial, score, state)
            elif score is not None and trial.should_prune():
                self._study.tell(trial, state=TrialState.PRUNED)
                return False
        return True

    def _choose(self) -> Point:
        waiting = [point for point in self._opening if not self._was_asked(point)]
        if waiting and (not self._asked or waiting[0].settings.keys() == self.others.keys()):
            usual = {name: _usual(domain) for name, domain in self.others.items()}
            return Point(waiting[0].value, usual | waiting[0].settings)
        trial = self._study.ask(self._space)
        # Withdrawn, since the value that runs may be a neighbour of it.
        self._study.tell(trial, state=TrialState.FAIL)
        settings = {name: trial.params[name] for name in self.others}
        if waiting:
            return Point(waiting[0].value, settings | waiting[0].settings)
        return Point(self._untried(trial.params[NAME], settings), settings)

    def _was_asked(self, opening: Point) -> bool:
        shown = (Point(p.value, {k: p.settings[k] for k in opening.settings}) for p in self._asked)
        return opening.id in {point.id for point in shown}

    def _untried(self, proposal: float, settings: Mapping[str, object]) -> float:
        """Trials share their seeds, so a repeated value would repeat its score and add nothing."""
        words = [name for name, domain in self.others.items() if isinstance(domain, Choice)]
        asked = [p.value for p in self._asked if all(p.settings[w] == settings[w] for w in words)]
        lattice = evenly_spaced(round(1 / RESOLUTION) + 1)
        distance = {v: min((abs(v - a) for a in asked), default=1) for v in lattice}
        # With other numbers to vary, a near value is a new trial.
        wanted = RESOLUTION / 2 if len(self.others) > len(words) else 0.4 / self.trials
        apart = min(wanted, max(distance.values()))
        return min((v for v in lattice if distance[v] >= apart), key=lambda v: abs(v - proposal))


def _usual(domain: Range | Choice) -> float | str | None:
    if isinstance(domain, Choice):
        return domain.options[0]
    return min(max(domain.usual, domain.low), domain.high)


def _space(name: str, others: Space) -> dict[str, BaseDistribution]:
    return {name: FloatDistribution(0.0, 1.0)} | {
        key: CategoricalDistribution(domain.options)
        if isinstance(domain, Choice)
        else FloatDistribution(domain.low, domain.high, domain.log)
        for key, domain in others.items()
    }


def _frozen_trial(history: History, row: Row, name: str, others: Space) -> FrozenTrial:
    """The trial whose last round is `row`."""
    own = (r for r in history.rows if (r.trial, r.point.id) == (row.trial, row.point.id))
    ended = TrialState.PRUNED if row.stopped else TrialState.COMPLETE
    return optuna.trial.create_trial(
        state=TrialState.FAIL if row.whole_score is None else ended,
        value=row.whole_score,
        params={name: row.point.value} | row.point.settings,
        distributions=_space(name, others),
        user_attrs={"error": row.error} if row.error else {},
        intermediate_values={r.round: r.whole_score for r in own if r.whole_score is not None},
    )


def export_study(history: History, name: str, others: Space | None = None) -> bytes:
    """Any search's trials as an SQLite file, which optuna-dashboard opens."""
    from sqlalchemy import URL

    with tempfile.TemporaryDirectory() as scratch, _quiet():
        path = Path(scratch, "study.db")
        url = URL.create("sqlite", database=str(path)).render_as_string()
        storage = optuna.storages.RDBStorage(url)
        study = optuna.create_study(storage=storage, study_name=name, direction="maximize")
        rows = history.final_rows()
        study.add_trials(_frozen_trial(history, row, name, others or {}) for row in rows)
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

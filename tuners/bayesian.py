"""Optuna, set up for about ten noisy trials in one dimension."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from tuners.history import History, Row
from tuners.strategy import evenly_spaced

NAME = "value"
# Trials closer than this measure the same thing twice.
RESOLUTION = 0.01
MAX_OPENING = 7
_RANGE = FloatDistribution(0.0, 1.0)


class Bayesian:
    """Opens with evenly spaced values, then lets a model of the scores choose.

    Optuna's own opening is ten random trials, which would use up the whole budget.
    experiments/search_defaults.py compares the choices.
    """

    def __init__(
        self, trials: int, seed: int, sampler: optuna.samplers.BaseSampler | None = None
    ) -> None:
        self._trials = trials
        count = min(trials, MAX_OPENING, max(3, math.ceil(trials / 2)))
        self._opening = evenly_spaced(count) if count != 2 else [0.25, 0.75]
        self._asked: list[float] = []
        self._running: dict[float, optuna.Trial] = {}
        with _quiet():
            sampler = sampler or optuna.samplers.GPSampler(seed=seed, n_startup_trials=1)
            self._study = optuna.create_study(direction="maximize", sampler=sampler)

    def start(self, done: History, slots: int) -> int:
        for row in done.final_rows():
            self._study.add_trial(_frozen(row, NAME))
            self._asked.append(row.value)
        # With more at once, the later trials would be chosen before any score is in.
        return min(slots, len(self._opening))

    def ask(self) -> list[float] | None:
        if len(self._asked) >= self._trials:
            return None
        with _quiet():
            waiting = [value for value in self._opening if value not in self._asked]
            value = waiting[0] if waiting else self._untried_near(self._proposal())
            self._study.enqueue_trial({NAME: value})
            self._running[value] = self._study.ask({NAME: _RANGE})
        self._asked.append(value)
        return [value]

    def tell(self, value: float, score: float | None) -> None:
        state = TrialState.FAIL if score is None else TrialState.COMPLETE
        with _quiet():
            self._study.tell(self._running.pop(value), score, state)

    def _proposal(self) -> float:
        trial = self._study.ask({NAME: _RANGE})
        # Withdrawn, since the value that runs may be a neighbour of it.
        self._study.tell(trial, state=TrialState.FAIL)
        return float(trial.params[NAME])

    def _untried_near(self, proposal: float) -> float:
        """Trials share their seeds, so a repeated value would repeat its score and add nothing."""
        lattice = evenly_spaced(round(1 / RESOLUTION) + 1)
        distance = {v: min(abs(v - asked) for asked in self._asked) for v in lattice}
        apart = min(0.4 / self._trials, max(distance.values()))
        return min((v for v in lattice if distance[v] >= apart), key=lambda v: abs(v - proposal))


def _frozen(row: Row, name: str) -> FrozenTrial:
    distributions: dict[str, BaseDistribution] = {name: _RANGE}
    return optuna.trial.create_trial(
        state=TrialState.FAIL if row.score is None else TrialState.COMPLETE,
        value=row.score,
        params={name: row.value},
        distributions=distributions,
        user_attrs={"error": row.error} if row.error else {},
    )


def export_study(history: History, path: Path, name: str) -> None:
    """Write any search's trials as a new SQLite study, which optuna-dashboard opens."""
    from sqlalchemy import URL

    url = URL.create("sqlite", database=str(path)).render_as_string()
    with _quiet():
        storage = optuna.storages.RDBStorage(url)
        study = optuna.create_study(storage=storage, study_name=name, direction="maximize")
        study.add_trials(_frozen(row, name) for row in history.final_rows())
    storage.remove_session()
    storage.engine.dispose()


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

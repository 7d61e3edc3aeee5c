"""Calibration: the adjustment of Corollary 2's λ that would have lost least on similar jobs.

An adjustment is three numbers. Past jobs that resemble the new one get more weight in choosing it,
and when their total weight is small, only a part of the adjustment is applied.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from adaptlam.prediction.history import entries
from adaptlam.prediction.history.entries import Entry, JobFeatures
from adaptlam.prediction.theory.bounds import optimal_lambda
from adaptlam.runs.results import Interval
from adaptlam.settings.candidate import CORRECTED, PLAIN
from adaptlam.settings.groups import DIRECT

PRIOR = Path(__file__).with_name("prior.json")
CORRECTED_PRIOR = Path(__file__).with_name("corrected_prior.json")
LEVEL = 0.9
# Curves are measured at λ about 0.1 apart, so they cannot vouch for a narrower interval.
MIN_MARGIN = 0.05
# A table's λ is picked from a grid of that spacing, so it can be a whole step off.
MIN_TABLE_MARGIN = 0.1
# Two λ are as good as each other within this regret, which is about 1% of a task's span of returns.
# That is worth saying if they lie this far apart.
FLAT_REGRET, FLAT_WIDTH = 0.02, 0.3
GRID = np.linspace(0, 1, 101)
# Every adjustment considered: a shift, a pull toward ½, and a pull toward the second estimate.
ADJUSTMENTS = np.array(
    list(product(np.linspace(-0.6, 0.6, 25), np.linspace(0, 1, 6), np.linspace(0, 1, 11)))
)


@dataclass(frozen=True)
class Hyperparameters:
    """Chosen on the benchmark's tuning suite."""

    penalty: tuple[float, float, float] = (10.0, 1.0, 0.01)
    """On the square of each part of an adjustment, in units of one job's regret."""
    other_tasks: float = 10.0
    """The most weight that jobs of other tasks have together. A job of this task has 1."""
    reach: float = 3.0
    """Similarity is 0 at twice this distance in the logs of N, N'/N, β and observation size."""
    from_second: bool = False
    """Adjust the second estimate in place of Corollary 2's."""


# The held-out ξ of a corrected source includes the noise of the correction, which is about as
# large as ς. So the formula often gives far too low a λ. The prior's curves are too few and flat
# to tell one size from another: weighed by size, their noise raises λ as the logs grow.
FOR_CORRECTED = Hyperparameters(penalty=(10.0, 1.0, 1.0), reach=np.inf, from_second=True)
# The most that a corrected source starts from. With no weight, the logs could not overrule it.
MAX_CORRECTED = 0.9


class Calibrated(NamedTuple):
    lam: float
    interval: Interval
    familiarity: float
    flat: Interval | None = None


@cache
def prior(method: str = PLAIN) -> list[Entry]:
    """The benchmark's jobs of this kind, which ship with adaptlam."""
    return entries.read(CORRECTED_PRIOR if method == CORRECTED else PRIOR)


def hyperparameters(method: str) -> Hyperparameters:
    return FOR_CORRECTED if method == CORRECTED else Hyperparameters()


class Calibrator:
    def __init__(
        self,
        benchmark: Sequence[Entry],
        own: Sequence[Entry] = (),
        hyperparameters: Hyperparameters | None = None,
    ) -> None:
        self._entries, self._hyperparameters = (
            [*benchmark, *own],
            hyperparameters or Hyperparameters(),
        )
        self._own = np.arange(len(self._entries)) >= len(benchmark)
        curves = np.array([_regrets(entry) for entry in self._entries]).reshape(-1, 2, len(GRID))
        self._regrets, self._near_best = curves[:, 0], curves[:, 1] > 0
        lambdas = np.array([self._adjusted(entry.features) for entry in self._entries])
        self._places = np.rint(100 * lambdas).astype(int).reshape(-1, len(ADJUSTMENTS))
        self._lost = np.take_along_axis(self._regrets, self._places, axis=1)

    def calibrate(self, job: JobFeatures, interval: Interval) -> Calibrated:
        """`interval` is Corollary 2's, which stands in where the past says little."""
        similarity = np.array([self._similarity(job, entry.features) for entry in self._entries])
        same = self._own & np.array([_task(e.features) == _task(job) for e in self._entries], bool)
        others = similarity[~same].sum()
        weight = np.where(
            same, similarity, similarity * min(1, self._hyperparameters.other_tasks / (others or 1))
        )
        best = int((weight @ self._lost + ADJUSTMENTS**2 @ self._hyperparameters.penalty).argmin())
        familiarity = float(weight.sum() / (weight.sum() + 1))
        lam = familiarity * float(self._adjusted(job)[best]) + (1 - familiarity) * self._start(job)

        # How far each job's adjusted λ fell from any λ as good as its best.
        apart = np.abs(GRID - GRID[self._places[:, best], None])
        misses = np.where(self._near_best, apart, 1).min(axis=1)
        margin = (
            np.quantile(misses, LEVEL, weights=weight, method="inverted_cdf") if weight.any() else 0
        )
        least = MIN_TABLE_MARGIN if job.algo == "tabular" else MIN_MARGIN
        learnt = (lam + max(float(margin), least) * np.array([-1, 1])).clip(0, 1)
        low, high = (familiarity * learnt + (1 - familiarity) * np.array(interval)).tolist()
        flat = self._flat(lam, self._places[:, best], weight) if familiarity > 0.5 else None
        return Calibrated(lam, (min(low, lam), max(high, lam)), familiarity, flat)

    def _flat(self, lam: float, places: np.ndarray, weight: np.ndarray) -> Interval | None:
        """The stretch around `lam` in which, moved as far, similar jobs would have lost no more."""
        here = round(100 * lam)
        moved = (places[:, None] + np.arange(len(GRID)) - here).clip(0, len(GRID) - 1)
        lost = np.average(np.take_along_axis(self._regrets, moved, axis=1), 0, weight)
        worse = np.flatnonzero(lost > lost[here] + FLAT_REGRET)
        low, high = (
            worse[worse < here].max(initial=-1) + 1,
            worse[worse > here].min(initial=101) - 1,
        )
        return (float(GRID[low]), float(GRID[high])) if high - low >= 100 * FLAT_WIDTH else None

    def _start(self, job: JobFeatures) -> float:
        """The λ that is adjusted.

        A table's second estimate is not blended with the formula's: return can peak at both and
        dip between them.
        """
        found, tuned = job.estimates, self._hyperparameters
        assert found
        if tuned.from_second:
            return MAX_CORRECTED * (1 if found.shortfall_lambda is None else found.shortfall_lambda)
        if job.algo == "tabular" and found.shortfall_lambda is not None:
            return found.shortfall_lambda
        return float(optimal_lambda(found.varsigma, found.xi, found.beta))

    def _adjusted(self, job: JobFeatures) -> np.ndarray:
        """The λ that each of `ADJUSTMENTS` gives."""
        found, lam = job.estimates, self._start(job)
        assert found
        second = lam if found.shortfall_lambda is None else found.shortfall_lambda
        shift, to_middle, to_second = ADJUSTMENTS.T
        blend = lam + to_second * (second - lam)
        return (blend + to_middle * (0.5 - blend) + shift).clip(0, 1)

    def _similarity(self, job: JobFeatures, other: JobFeatures) -> float:
        if (_family(job), job.observation_kind) != (
            _family(other),
            other.observation_kind,
        ):
            return 0.0
        distance = np.linalg.norm(_place(job) - _place(other)) / self._hyperparameters.reach
        # Exactly 0 beyond some distance, or many far jobs would add up to a near one.
        return float(max(1 - (distance / 2) ** 2, 0) ** 2)


def _family(job: JobFeatures) -> str:
    """Learners whose ς and ξ are of one kind, so that each can learn from the others' jobs."""
    return job.algo if job.algo in ("tabular", *DIRECT) else "neural"


def _task(job: JobFeatures) -> tuple[object, ...]:
    """Jobs that agree in these are taken to be of one task."""
    return job.algo, job.observation_size, job.action_kind, job.action_size


def _place(job: JobFeatures) -> np.ndarray:
    assert job.estimates
    ratio = job.source_transitions / job.target_transitions
    return np.log([job.target_transitions, ratio, max(job.observation_size, 1), job.estimates.beta])


def _regrets(entry: Entry) -> tuple[np.ndarray, np.ndarray]:
    """On `GRID`: regret, and whether λ is as good as the best, within noise.

    Regret is a share of the curve's range plus noise, so a curve that is flat within noise has
    little influence. Half the task's span is about as large, and mutes small slopes too.
    """
    lambdas, scores = np.array(sorted(dict(entry.curve).items())).T
    lost = scores.max() - np.interp(GRID, lambdas, scores)
    scale = entry.span / 2 if entry.span else np.ptp(scores) + 3 * entry.noise
    return np.minimum(lost / scale, 2), lost <= lost.min() + 2 * entry.noise

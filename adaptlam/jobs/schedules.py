"""How λ moves while a pack trains: on a stored schedule, or with the running estimate."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from adaptlam.prediction.predictor import Predictor
from adaptlam.settings.candidate import Candidate, Schedule
from adaptlam.training.build import AnyPack

ADAPTIVE = Candidate(0.5, adaptive=True)
UPDATES = 10
# The share of the way to a new estimate that λ moves.
PULL = 0.5


class LambdaScheduler(Protocol):
    def update(self, pack: AnyPack) -> float:
        """Set the pack's λ for its next step, and give the step at which to be asked again."""


class Replay:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def update(self, pack: AnyPack) -> float:
        now = [lam for step, lam in self._schedule if step <= pack.step][-1]
        pack.set_lambdas([now] * len(pack))
        return min((step for step, _ in self._schedule if step > pack.step), default=math.inf)


class Adaptive:
    """Each member is its own pilot: its current values give the backups that ς and ξ rest on."""

    def __init__(self, predictor: Predictor, steps: int) -> None:
        self._predictor, self._interval = predictor, math.ceil(steps / UPDATES)

    def update(self, pack: AnyPack) -> float:
        if pack.step and pack.step % self._interval == 0:
            now = np.array(pack.lambdas)
            wanted = self._predictor.lambdas(pack)
            pack.set_lambdas(np.where(np.isnan(wanted), now, now + PULL * (wanted - now)).tolist())
        return (pack.step // self._interval + 1) * self._interval


def without_repeats(legs: Sequence[tuple[int, float]]) -> Schedule:
    return tuple(leg for i, leg in enumerate(legs) if i == 0 or leg[1] != legs[i - 1][1])


def mean_lambda(schedule: Schedule, steps: int) -> float:
    """Over a run of `steps` gradient steps."""
    starts, lambdas = np.array(schedule).T
    return round(float(np.average(lambdas, weights=np.diff(starts, append=steps))), 8)

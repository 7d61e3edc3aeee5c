"""How λ moves while a pack trains: on a stored schedule, or with the running estimate."""

import math
from typing import Protocol

import numpy as np

from adaptlam.prediction.predictor import Predictor
from adaptlam.settings.candidate import Schedule
from adaptlam.training.build import AnyPack, ValuePack

ADAPTIVE_UPDATES = 10
# The share of the way to a new estimate that λ moves.
ADAPTIVE_STEP = 0.5


class LambdaScheduler(Protocol):
    def update(self, pack: AnyPack) -> float:
        """Set the pack's λ for its next step, and give the step at which to be asked again."""


class Scheduled:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def update(self, pack: AnyPack) -> float:
        now = [lam for step, lam in self._schedule if step <= pack.step][-1]
        pack.set_lambdas([now] * len(pack))
        return min((step for step, _ in self._schedule if step > pack.step), default=math.inf)


class Adaptive:
    """Each member is its own pilot: its current values give the backups that ς and ξ rest on."""

    def __init__(self, predictor: Predictor, steps: int) -> None:
        self._predictor, self._interval = predictor, math.ceil(steps / ADAPTIVE_UPDATES)

    def update(self, pack: AnyPack) -> float:
        if pack.step and pack.step % self._interval == 0:
            assert isinstance(pack, ValuePack)
            now = np.array(pack.lambdas)
            wanted = self._predictor.lambdas(pack)
            pack.set_lambdas(
                np.where(np.isnan(wanted), now, now + ADAPTIVE_STEP * (wanted - now)).tolist()
            )
        return (pack.step // self._interval + 1) * self._interval

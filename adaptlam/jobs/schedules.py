"""How λ moves while a pack trains: not at all, on a schedule, or with the running estimate."""

import hashlib
import json
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from adaptlam.prediction.predictor import Predictor
from adaptlam.runs.results import Schedule
from adaptlam.training.build import AnyPack
from tuners.strategy import Proposal

ADAPTIVE = Proposal([0.5], {"adaptive": True})
UPDATES = 10
# The share of the way to a new estimate that λ moves.
PULL = 0.5


class Course(Protocol):
    def steer(self, pack: AnyPack) -> float:
        """Set the pack's λ for its next step, and give the step at which to be asked again."""


class Steady:
    def __init__(self, lambdas: Sequence[float]) -> None:
        self._lambdas = lambdas

    def steer(self, pack: AnyPack) -> float:
        pack.set_lambdas(self._lambdas)
        return math.inf


class Replay:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def steer(self, pack: AnyPack) -> float:
        pack.set_lambdas(
            [[lam for step, lam in self._schedule if step <= pack.step][-1]] * len(pack)
        )
        return min((step for step, _ in self._schedule if step > pack.step), default=math.inf)


class Adaptive:
    """Each member is its own pilot: its current values give the backups that ς and ξ rest on."""

    def __init__(self, predictor: Predictor, steps: int) -> None:
        self._predictor, self._interval = predictor, math.ceil(steps / UPDATES)

    def steer(self, pack: AnyPack) -> float:
        if pack.step and pack.step % self._interval == 0:
            now = np.array(pack.lambdas)
            wanted = self._predictor.lambdas(pack)
            pack.set_lambdas(np.where(np.isnan(wanted), now, now + PULL * (wanted - now)).tolist())
        return (pack.step // self._interval + 1) * self._interval


def replay_of(schedule: Schedule) -> Proposal:
    """It starts from the first λ, since that fixes how the data is scaled."""
    return Proposal([schedule[0][1]], {"schedule": [list(leg) for leg in schedule]})


def overrides(settings: dict[str, Any]) -> dict[str, float]:
    """Those of a trial's settings that belong to the spec."""
    return {name: value for name, value in settings.items() if name not in ("adaptive", "schedule")}


def without_repeats(legs: Sequence[Sequence[Any]]) -> Schedule:
    return tuple(
        (step, lam) for i, (step, lam) in enumerate(legs) if i == 0 or lam != legs[i - 1][1]
    )


def mean_lambda(schedule: Schedule, steps: int) -> float:
    starts, lambdas = np.array(schedule).T
    return round(float(np.average(lambdas, weights=np.diff(starts, append=steps))), 8)


def policy_name(value: float, settings: dict[str, Any]) -> str:
    for kind in ("adaptive", "schedule"):
        if kind in settings:
            return kind
    mark = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:6]
    return f"lambda-{value:.8g}-{mark}" if settings else f"lambda-{value:.8g}"

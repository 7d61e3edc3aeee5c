"""The chance that an observation ends an episode.

It is the source's rule, adjusted by the target's rows, and any limits that only those rows show.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit, xlog1py, xlogy
from torch import Tensor

from adaptlam.dynamics.source import SourceModel

# However sure the source is, a few of the target's endings must be able to overrule it.
MAX_LOG_ODDS = 12
MAX_LIMITS = 8


class Limit(NamedTuple):
    """A step that takes a column past `level`, upward if `side` is 1, ends with this `chance`."""

    column: int
    side: int
    level: float
    chance: float

    def passed(self, after: Any) -> Any:
        """`[N]`, for an array or a tensor `[N, D]`."""
        return self.side * (after[:, self.column] - self.level) > 0


@dataclass(frozen=True, eq=False)
class Endings:
    weights: Tensor
    """`[2 + D]`: what the target adds to the log odds of the source's rule."""
    limits: tuple[Limit, ...] = ()
    """The first that a step passes decides it."""

    @classmethod
    def fit(cls, source: SourceModel, after: Tensor, ended: np.ndarray) -> "Endings":
        """From the rows' next observations `[N, D]` and their flags."""
        best, seen = cls(_adjustment(source, after, ended)), after.numpy()
        within = np.ones(len(ended), bool)
        while len(best.limits) < MAX_LIMITS and (limit := best_limit(seen[within], ended[within])):
            within &= ~limit.passed(seen)
            tried = cls(_adjustment(source, after[within], ended[within]), (*best.limits, limit))
            old, new = (
                log_loss(ended, e.chance(source, after).numpy()).sum() for e in (best, tried)
            )
            if old - new < _search_penalty(seen):
                break
            best = tried
        return best

    def chance(self, source: SourceModel, after: Tensor) -> Tensor:
        """`[N]`: of an ending in the target, on reaching `after` `[N, D]`."""
        odds, x = _design(source, after)
        found = (odds + x @ self.weights).sigmoid()
        for limit in reversed(self.limits):
            found = torch.where(limit.passed(after), limit.chance, found)
        return found


def best_limit(after: np.ndarray, ended: np.ndarray) -> Limit | None:
    """The one that best parts the rows that `ended` from the rest, if better than by chance."""
    if not ended.any() or ended.all():
        return None
    # Each column twice, so that a limit on either side is one on the highest values.
    values = np.hstack([after, -after]).astype(np.float64)
    order = np.argsort(-values, axis=0)
    values = np.take_along_axis(values, order, axis=0)
    rows, ends = np.arange(1, len(ended) + 1)[:, None], np.cumsum(ended[order], axis=0)
    beyond, within = (ends[:-1], rows[:-1]), (ends[-1] - ends[:-1], rows[-1] - rows[:-1])
    gains = _likelihood(*beyond) + _likelihood(*within) - _likelihood(ends[-1], rows[-1])
    gains *= (values[:-1] > values[1:]) & (beyond[0] / beyond[1] > within[0] / within[1])
    row, k = map(int, np.unravel_index(gains.argmax(), gains.shape))
    if gains[row, k] < _search_penalty(after):
        return None
    lower, column = divmod(k, after.shape[1])
    side, chance = -1 if lower else 1, (ends[row, k] + 0.5) / (row + 2)
    return Limit(column, side, float(side * values[row : row + 2, k].mean()), float(chance))


def log_loss(ended: np.ndarray, chance: np.ndarray | float) -> np.ndarray:
    return -np.log(np.where(ended, chance, 1 - chance).clip(np.exp(-MAX_LOG_ODDS)))


def log_odds(source: SourceModel, after: Tensor) -> Tensor:
    """`[N]`: of an ending in the source, on reaching `after` `[N, D]`."""
    return source.ending(after)[:, 0].clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS)


def _likelihood(ends: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The logarithm, for `ends` among `rows` at their own rate."""
    return xlogy(ends, ends / rows) + xlog1py(rows - ends, -ends / rows)


def _search_penalty(after: np.ndarray) -> float:
    """The gain in log-likelihood that the best of all limits seldom reaches by chance."""
    return float(np.log(2 * after.shape[1]) + 4)


def _adjustment(source: SourceModel, after: Tensor, ended: np.ndarray) -> Tensor:
    """`[2 + D]`: logistic regression with a standard normal prior, by limited Newton steps."""
    odds, x = (part.numpy() for part in _design(source, after))
    weights = np.zeros(x.shape[1])
    for _ in range(30):
        p = expit(odds + x @ weights)
        curvature = x.T * (p * (1 - p)) @ x + np.eye(len(weights))
        step = np.linalg.solve(curvature, x.T @ (ended - p) - weights)
        longest = np.abs(x @ step).max(initial=0)
        weights += step / max(1, longest / 2)
        if longest < 1e-3:
            break
    return torch.tensor(weights)


def _design(source: SourceModel, after: Tensor) -> tuple[Tensor, Tensor]:
    odds, x = log_odds(source, after), (after - source.ending.centre) * source.ending.per_unit
    return odds, torch.column_stack([torch.full_like(odds, 2), odds / 4, x.clamp(-5, 5) / 2])

"""The chance that an observation ends an episode.

It is the source's rule, adjusted by the target's rows, and any limits that only those rows show.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, xlog1py, xlogy

from adaptlam.dynamics.source import SourceModel

# However sure the source is, a few of the target's endings must be able to overrule it.
MOST_LOG_ODDS = 12
MAX_LIMITS = 8


class Limit(NamedTuple):
    """A step that takes a column past `level`, upward if `side` is 1, ends with this `chance`."""

    column: float
    side: float
    level: float
    chance: float

    def passed(self, after: np.ndarray) -> np.ndarray:
        return self.side * (after[:, int(self.column)] - self.level) > 0


@dataclass(frozen=True, eq=False)
class Endings:
    weights: np.ndarray
    """`[2 + D]`: what the target adds to the log odds of the source's rule."""
    limits: np.ndarray
    """`[L, 4]`: a `Limit` in each row. The first that a step passes decides it."""

    @classmethod
    def fit(
        cls, source: SourceModel, after: np.ndarray, ended: np.ndarray, counts: np.ndarray
    ) -> "Endings":
        """From the rows' next observations `[N, D]`, their flags, and how often each counts."""
        best, within = cls(_adjustment(source, after, ended, counts), np.empty((0, 4))), counts
        while len(best.limits) < MAX_LIMITS and (limit := best_limit(after, ended, within)):
            within = within * ~limit.passed(after)
            weights = _adjustment(source, after, ended, within)
            tried = replace(best, weights=weights, limits=np.vstack([best.limits, limit]))
            old, new = (log_loss(ended, e.chance(source, after)) @ counts for e in (best, tried))
            if old - new < _search_penalty(after):
                break
            best = tried
        return best

    def chance(self, source: SourceModel, after: np.ndarray) -> np.ndarray:
        """`[N]`: of an ending in the target, on reaching `after` `[N, D]`."""
        odds, x = _design(source, after)
        found = expit(odds + x @ self.weights)
        for limit in map(Limit._make, self.limits[::-1]):
            found[limit.passed(after)] = limit.chance
        return found


def best_limit(after: np.ndarray, ended: np.ndarray, counts: np.ndarray) -> Limit | None:
    """The one that best parts the rows that `ended` from the rest, if better than by chance."""
    after, ended, counts = (table[counts > 0] for table in (after, ended, counts))
    if not ended.any() or ended.all():
        return None
    # Each column twice, so that a limit on either side is one on the highest values.
    values = np.hstack([after, -after]).astype(np.float64)
    order = np.argsort(-values, axis=0)
    values = np.take_along_axis(values, order, axis=0)
    rows, ends = (np.cumsum(x[order], axis=0) for x in (counts, counts * ended))
    beyond, within = (ends[:-1], rows[:-1]), (ends[-1] - ends[:-1], rows[-1] - rows[:-1])
    gains = _likelihood(*beyond) + _likelihood(*within) - _likelihood(ends[-1], rows[-1])
    gains *= (values[:-1] > values[1:]) & (beyond[0] / beyond[1] > within[0] / within[1])
    row, k = np.unravel_index(gains.argmax(), gains.shape)
    if gains[row, k] < _search_penalty(after):
        return None
    lower, column = divmod(int(k), after.shape[1])
    side, chance = -1 if lower else 1, (ends[row, k] + 0.5) / (rows[row, k] + 1)
    return Limit(column, side, side * values[row : row + 2, k].mean(), chance)


def log_loss(ended: np.ndarray, chance: np.ndarray | float) -> np.ndarray:
    return -np.log(np.where(ended, chance, 1 - chance).clip(np.exp(-MOST_LOG_ODDS)))


def log_odds(source: SourceModel, after: np.ndarray) -> np.ndarray:
    """`[N]`: of an ending in the source, on reaching `after` `[N, D]`."""
    return source.ending(source.standardised(after))[:, 0].clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)


def _likelihood(ends: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The logarithm, for `ends` among `rows` at their own rate."""
    return xlogy(ends, ends / rows) + xlog1py(rows - ends, -ends / rows)


def _search_penalty(after: np.ndarray) -> float:
    """The gain in log-likelihood that the best of all limits seldom reaches by chance."""
    return float(np.log(2 * after.shape[1]) + 4)


def _adjustment(
    source: SourceModel, after: np.ndarray, ended: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """`[2 + D]`: logistic regression with a standard normal prior, by limited Newton steps."""
    odds, x = _design(source, after)
    weights = np.zeros(x.shape[1])
    for _ in range(30):
        p = expit(odds + x @ weights)
        curvature = x.T * (counts * p * (1 - p)) @ x + np.eye(len(weights))
        step = np.linalg.solve(curvature, x.T @ (counts * (ended - p)) - weights)
        longest = np.abs(x @ step).max()
        weights += step / max(1, longest / 2)
        if longest < 1e-3:
            break
    return weights


def _design(source: SourceModel, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    odds, x = log_odds(source, after), source.standardised(after)
    return odds, np.column_stack([np.full(len(x), 2), odds / 4, x.clip(-5, 5) / 2])

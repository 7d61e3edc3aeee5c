"""The chance that an observation ends an episode: the source's rule, adjusted by the target's."""

import numpy as np
from scipy.special import expit

from adaptlam.dynamics.source import SourceModel

# However sure the source is, a few of the target's endings must be able to overrule it.
MOST_LOG_ODDS = 12


def log_odds(source: SourceModel, after: np.ndarray) -> np.ndarray:
    """`[N]`: of an ending in the source, on reaching `after` `[N, D]`."""
    return source.ending(source.standardised(after))[:, 0].clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)


def chance(source: SourceModel, weights: np.ndarray, after: np.ndarray) -> np.ndarray:
    """`[N]`: of an ending in the target, for weights from `fit`."""
    odds, x = _design(source, after)
    return expit(odds + x @ weights)


def fit(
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

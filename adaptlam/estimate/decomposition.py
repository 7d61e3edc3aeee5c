"""From held-out predictions to ς, ξ and an interval for λ."""

import numpy as np

from adaptlam.theory.bounds import optimal_lambda

LEVEL = 0.9
RESAMPLES = 1000


def error_terms(
    y: np.ndarray, from_source: np.ndarray, from_target: np.ndarray, folds: int
) -> np.ndarray:
    """Per-row terms `[2, N]` whose means are ς and ξ. The noise in y cancels in both.

    The target's fit saw (folds − 1) / folds of the data, so ς is scaled by that.
    """
    apart = from_target - from_source
    return np.stack([(from_target - y) * apart * (folds - 1) / folds, (y - from_source) * apart])


def blend(pairs: np.ndarray, beta: float) -> np.ndarray:
    """One (ς, ξ) `[2, ...]` from several `[estimates, 2, ...]`, whose λ is the mean of theirs.

    Each pair is floored at 0 and scaled to a common βς + ξ. A pair of zeros has no say.
    """
    pairs = np.maximum(pairs, 0)
    totals = beta * pairs[:, :1] + pairs[:, 1:]
    shares = np.divide(pairs, totals, out=np.zeros_like(pairs), where=totals > 0)
    speaking = np.maximum((totals > 0).sum(axis=0), 1)
    return shares.sum(axis=0) / speaking * totals.sum(axis=0) / speaking


def bootstrap(
    terms: np.ndarray, groups: np.ndarray, beta: float, rng: np.random.Generator
) -> tuple[float, float]:
    """An interval for λ from `terms` `[estimates, 2, N]`, resampling whole groups of rows."""
    sizes = np.bincount(groups)
    sums = np.apply_along_axis(lambda row: np.bincount(groups, weights=row), -1, terms)
    means = []
    for _ in range(RESAMPLES):
        counts = np.bincount(rng.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
        means.append(sums @ counts / (sizes @ counts))
    varsigma, xi = blend(np.stack(means, axis=-1), beta)
    tail = (1 - LEVEL) / 2
    low, high = np.quantile(optimal_lambda(varsigma, xi, beta), [tail, 1 - tail])
    return float(low), float(high)

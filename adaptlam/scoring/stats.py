"""Means and paired differences over seeds. NaN marks a seed with no score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

LEVEL = 0.95


class Mean(NamedTuple):
    mean: float | None
    interval: tuple[float, float] | None
    """Student's t interval at `LEVEL`; None with fewer than two values."""


def estimate(values: ArrayLike) -> Mean:
    sample = np.asarray(values, dtype=np.float64)
    sample = sample[~np.isnan(sample)]
    if len(sample) == 0:
        return Mean(None, None)
    mean = float(sample.mean())
    if len(sample) == 1:
        return Mean(mean, None)
    error = sample.std(ddof=1) / np.sqrt(len(sample))
    half = float(stdtrit(len(sample) - 1, (1 + LEVEL) / 2) * error)
    return Mean(mean, (mean - half, mean + half))


def rank(scores: np.ndarray) -> tuple[int, float]:
    """Higher is better. A lost seed outweighs any mean, which the survivors would flatter."""
    return int(np.count_nonzero(~np.isnan(scores))), estimate(scores).mean or 0


def best_row(scores: np.ndarray) -> int | None:
    """The row of `[options, seeds]` that ranks highest; the first of equals."""
    scored = np.flatnonzero(~np.isnan(scores).all(axis=-1)).tolist()
    return max(scored, key=lambda i: rank(scores[i]), default=None)


def regrets(scores: np.ndarray) -> list[Mean]:
    """What each row of `[options, seeds]` loses against the best, seed by seed."""
    best = best_row(scores)
    return [estimate(row if best is None else scores[best] - row) for row in scores]


def includes_zero(difference: Mean) -> bool | None:
    """Whether a difference may be nothing; None when it has no interval."""
    if difference.interval is None:
        return None
    return difference.interval[0] <= 0 <= difference.interval[1]

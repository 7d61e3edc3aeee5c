"""From held-out predictions to ς, ξ and an interval for λ. NaN marks a row that says nothing."""

import numpy as np
from scipy.spatial.distance import cdist

from adaptlam.data import splits
from adaptlam.prediction.theory.bounds import optimal_lambda

LEVEL = 0.9
RESAMPLES = 400
ROWS_PER_CELL, MAX_CELLS = 50, 32


def error_terms(
    y: np.ndarray, from_source: np.ndarray, from_target: np.ndarray, seen: np.ndarray | float
) -> np.ndarray:
    """Per-row terms `[2, N]` whose means are ς and ξ. The noise in y cancels in both.

    The target's fit saw the share `seen` of the data, so ς is scaled by that.
    """
    apart = from_target - from_source
    return np.stack([(from_target - y) * apart * seen, (y - from_source) * apart])


def errors(terms: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """ς and ξ: the largest of the cells' means, floored at 0. One cell gives the mean forms."""
    sizes = np.bincount(cells, ~np.isnan(terms[0]))
    sums = np.stack([np.bincount(cells, row) for row in np.nan_to_num(terms)])
    return (sums[:, sizes > 0] / sizes[sizes > 0]).max(axis=1, initial=0)


def regions(points: np.ndarray, seed: int) -> np.ndarray:
    """Cells for data in which no pair repeats: each row's nearest of a few rows."""
    count = min(max(len(points) // ROWS_PER_CELL, 2), MAX_CELLS)
    centres = np.random.default_rng(seed).choice(len(points), count, replace=False)
    return cdist(points, points[centres], "sqeuclidean").argmin(axis=1)


def bootstrap(
    terms: np.ndarray, cells: np.ndarray, groups: np.ndarray, beta: float, rng: np.random.Generator
) -> tuple[float, float]:
    """An interval for the formula's λ, from resampling whole groups of rows."""
    draws = (splits.resample(groups, rng) for _ in range(RESAMPLES))
    varsigma, xi = np.transpose([errors(terms[:, rows], cells[rows]) for rows in draws])
    tail = (1 - LEVEL) / 2
    low, high = np.quantile(optimal_lambda(varsigma, xi, beta), [tail, 1 - tail])
    return float(low), float(high)

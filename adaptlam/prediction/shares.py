"""How to divide λ among several sources, from their biases at the same held-out target rows."""

import numpy as np

from adaptlam.data import splits
from adaptlam.prediction.theory.simplex import optimal_weights

RESAMPLES = 100
# A smaller share is within the noise of the estimate, and not worth a source's rows.
MIN_SHARE = 0.02


def predicted_shares(
    misses: np.ndarray, betas: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Shares `[K]` that add up to 1.

    The minimum jumps between sources that the rows can hardly tell apart, so it is averaged over
    resamples of the target's episodes.

    Args:
        misses: `[K, N, C]`: each source's fit less the target's backup, at each of N rows, in C
            versions whose squares add up. NaN marks a row that a source says nothing about.
        betas: `[K]`, each source's β.
        groups: `[N]`, each row's episode or block.
    """
    known = ~np.isnan(misses)
    # Where one source has no data, training follows the others.
    others = np.nansum(misses, axis=0) / np.maximum(known.sum(axis=0), 1)
    misses = np.where(known, misses, others)
    total = np.zeros(len(misses))
    for _ in range(RESAMPLES):
        drawn = misses[:, splits.resample(groups, rng)].reshape(len(misses), -1)
        # ς sets the weights' sum, and not their proportions.
        weights = optimal_weights(1, drawn @ drawn.T / drawn.shape[1], betas)
        total += weights / weights.sum()
    total[total < MIN_SHARE * RESAMPLES] = 0
    return total / total.sum()

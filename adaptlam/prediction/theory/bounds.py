"""The bound on the excess TD error, and the λ that minimises it. `lam` may be an array."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


def optimal_lambda(varsigma: ArrayLike, xi: ArrayLike, beta: ArrayLike = 1.0) -> np.ndarray:
    """Corollary 2, λ* = βς / (βς + ξ), which contains Corollary 1.

    When ς and ξ are both 0 every λ is optimal, and this gives ½.
    """
    variance = np.multiply(beta, varsigma)
    total = np.asarray(variance + xi, dtype=np.float64)
    return np.divide(variance, total, out=np.full_like(total, 0.5), where=total > 0)


@dataclass(frozen=True)
class Ratios:
    """β_l and β_u: the least and greatest ratio of target to source density at visited pairs."""

    low: float
    high: float

    def shares(self, lam: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The most weight that equation 13 gives the target, and the source, at a visited pair."""
        lam = np.asarray(lam, dtype=np.float64)
        return (1 - lam) / (1 - lam + lam / self.high), lam / ((1 - lam) * self.low + lam)


def bound_terms(
    lam: ArrayLike, varsigma: float, xi: float, beta: Ratios
) -> tuple[np.ndarray, np.ndarray]:
    """The variance and bias terms of equation 17."""
    target_share, source_share = beta.shares(lam)
    return target_share**2 * varsigma, source_share**2 * xi

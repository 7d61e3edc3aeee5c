"""The paper's formulas (arXiv 2408.12136), in NumPy."""

import numpy as np
from numpy.typing import ArrayLike


def optimal_lambda(varsigma: ArrayLike, xi: ArrayLike, beta: ArrayLike = 1.0) -> np.ndarray:
    """Corollary 2: λ* = βς / (βς + ξ). When both are 0 every λ is optimal, and this gives ½."""
    variance = np.multiply(beta, varsigma)
    total = np.asarray(variance + xi, dtype=np.float64)
    return np.divide(variance, total, out=np.full_like(total, 0.5), where=total > 0)


def bound_terms(
    lam: ArrayLike, varsigma: float, xi: float, beta: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """The variance and bias terms of equation 17 with β_l = β_u = β. λ* minimises their sum."""
    lam = np.asarray(lam, dtype=np.float64)
    source_share = lam / ((1 - lam) * beta + lam)
    return (1 - source_share) ** 2 * varsigma, source_share**2 * xi

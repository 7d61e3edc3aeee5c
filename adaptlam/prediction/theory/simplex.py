"""Corollary 2 for several sources. docs/methods.md derives it."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

# Of the mean squared bias. It makes the minimum unique, so that copies share their weight equally.
TIE_BREAK = 1e-9


def optimal_weights(varsigma: float, bias_products: np.ndarray, betas: ArrayLike) -> np.ndarray:
    """The weights of K sources that minimise the excess TD error. Their sum is λ*.

    Args:
        varsigma: ς, above 0.
        bias_products: Ξ `[K, K]`, the mean product of two sources' biases. The diagonal is their ξ.
        betas: `[K]`, each source's β.
    """
    shares = least_bias_shares(bias_products)
    parts = varsigma * np.multiply(betas, shares)
    return parts / (parts.sum() + max(shares @ bias_products @ shares, 0))


def least_bias_shares(bias_products: np.ndarray) -> np.ndarray:
    """The s ≥ 0 `[K]` that adds up to 1 and minimises sᵀΞs.

    Adding one number to all of Ξ changes nothing, so Ξ may include noise that the sources share.
    """
    count = len(bias_products)
    scaled = bias_products / (np.trace(bias_products) / count or 1) + TIE_BREAK * np.eye(count)
    spectrum, axes = np.linalg.eigh(scaled)
    root = (axes * np.sqrt(spectrum.clip(0))).T
    # The quadratic has no preferred scale, so a soft constraint on the sum finds the direction.
    found = nnls(np.vstack([root, np.ones(count)]), np.append(np.zeros(count), 1))[0]
    return found / found.sum()

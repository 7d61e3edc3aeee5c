"""Theorems 1 to 4, and the λ that minimises them. `lam` may be an array."""

import math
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


def expected_bound(
    lam: ArrayLike, varsigma: float, xi: float, beta: Ratios, unvisited: float = 0.0
) -> np.ndarray:
    """A bound on the expected excess TD error, given the target mass of unvisited pairs.

    With 0 it is Theorem 2. With `typical_unvisited` it is Theorem 1, which some datasets break.
    With the dataset's own unvisited mass it follows from equation 68 and always holds.
    """
    return np.add(*bound_terms(lam, varsigma, xi, beta)) + unvisited * xi


def typical_unvisited(samples: int, rarest_probability: float) -> float:
    """Theorem 1's e^(−NC), which bounds the unvisited mass only on average over datasets."""
    return math.exp(-samples * rarest_probability)


def minimise_bound(varsigma: float, xi: float, beta: Ratios) -> float:
    """The λ that minimises equations 16 and 17, for any β_l ≤ β_u."""
    if beta.low == beta.high or varsigma == 0 or xi == 0:
        return float(optimal_lambda(varsigma, xi, beta.low))
    from scipy.optimize import minimize_scalar
    from scipy.special import expit

    def bound(log_odds: ArrayLike) -> np.ndarray:
        return expected_bound(expit(log_odds), varsigma, xi, beta)

    # The bound can have two dips, and they can lie very near 0 and 1.
    grid = np.linspace(-30, 30, 6001)
    nearest = grid[bound(grid).argmin()]
    found = minimize_scalar(bound, bounds=(nearest - 0.01, nearest + 0.01), method="bounded")
    return float(expit(found.x))


def worst_case_slack(
    lam: ArrayLike,
    xi: float,
    beta: Ratios,
    *,
    true_ratio: float,
    samples: int,
    pairs: int,
    reward_bound: float,
    gamma: float,
    delta: float,
) -> np.ndarray:
    """What Theorem 3 adds to Theorem 1, to hold with probability 1 − δ (equation 19).

    `true_ratio` is β'_u, the greatest ratio of the two domains' own densities.
    """
    lam = np.asarray(lam, dtype=np.float64)
    mixed, value_bound = (1 - lam) * beta.low + lam, reward_bound / (1 - gamma)
    confidence = math.sqrt(math.log(1 / delta) / 2) * pairs / math.sqrt(samples)
    sensitivity = true_ratio / mixed * 2 * (1 - lam) * gamma * value_bound
    reach = ((1 - lam) * beta.high * 4 * value_bound + 2 * lam * math.sqrt(xi)) / mixed
    return confidence * sensitivity * reach


def neighbourhood(
    lam: ArrayLike, sigma_max: float, xi_max: float, beta: Ratios, gamma: float
) -> np.ndarray:
    """How near Q* the iteration ends up (equation 22), when every pair is visited."""
    target_share, source_share = beta.shares(lam)
    return (target_share * sigma_max + source_share * math.sqrt(xi_max)) / (1 - gamma)


def convergence_bound(iterations: int, start_error: float, radius: float, gamma: float) -> float:
    """Theorem 4: the distance from Q* after some iterations, given the `neighbourhood`."""
    return gamma**iterations * start_error + (1 - gamma**iterations) * radius

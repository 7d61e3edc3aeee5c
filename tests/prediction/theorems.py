"""The paper's Theorems 1 to 4 as printed, and the exact error that they bound."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import expit

from adaptlam.prediction.theory.bounds import Ratios, bound_terms, optimal_lambda
from adaptlam.training.tabular import source_share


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


@dataclass(frozen=True)
class Iteration:
    """One λ-weighted iteration in a finite MDP, for a given Q^k and target sample of pairs.

    Arrays have one entry per (s, a).
    """

    counts: np.ndarray
    """N(s, a)."""
    target_density: np.ndarray
    source_density: np.ndarray
    gap: np.ndarray
    """The source's Bellman backup of Q^k less the target's."""
    variance: np.ndarray
    """Of one sampled backup in the target."""

    @property
    def _visited(self) -> np.ndarray:
        return self.counts > 0

    @property
    def _frequencies(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @property
    def _noise(self) -> np.ndarray:
        return np.where(self._visited, self.variance / np.maximum(self.counts, 1), 0)

    @property
    def xi(self) -> float:
        """Equation 14."""
        return float(np.max(self.gap**2))

    @property
    def varsigma(self) -> float:
        """Equation 15."""
        return float(self._noise.max())

    @property
    def ratios(self) -> Ratios:
        """Assumption 3."""
        ratio = (self._frequencies / self.source_density)[self._visited]
        return Ratios(float(ratio.min()), float(ratio.max()))

    @property
    def unvisited(self) -> float:
        return float(self.target_density[~self._visited].sum())

    def excess_error(self, lam: float) -> float:
        """Equation 66: the excess TD error, in expectation over the sampled next states."""
        share = source_share(lam, self._frequencies, self.source_density)
        errors = (1 - share) ** 2 * self._noise + share**2 * self.gap**2
        return float(np.sum(self.target_density * errors))

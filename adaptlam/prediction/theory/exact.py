"""One λ-weighted iteration in a finite MDP, exactly. Arrays have one entry per (s, a)."""

from dataclasses import dataclass

import numpy as np

from adaptlam.prediction.theory.bounds import Ratios
from adaptlam.training.tabular import source_share


@dataclass(frozen=True)
class Iteration:
    """All that one iteration depends on, for a given Q^k and a given target sample of pairs."""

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

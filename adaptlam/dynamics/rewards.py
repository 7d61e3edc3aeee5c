"""How rewards are corrected.

A reward is usually the same function of where a step arrives in both domains. So it first follows
the moved observation through the source's own models, and only the rest is fitted on the target.
"""

from dataclasses import dataclass

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.source import SourceModel, inverse, spread

# In held-out errors: a difference begins to count as real at the first, and fully at the second.
DOUBTFUL, SURE = 2, 4


def fit_shares(news: np.ndarray, left: np.ndarray) -> np.ndarray:
    """The shares `[2]`, summing to at most 1, for which `news @ shares` best follows `left`."""
    tenths = np.array([(i, j) for i in range(11) for j in range(11 - i)]) / 10
    products = np.cov(np.column_stack([news, left]).T)
    misses = (tenths @ products[:2, :2] * tenths).sum(axis=1) - 2 * tenths @ products[:2, 2]
    return tenths[misses.argmin()]


@dataclass(frozen=True, eq=False)
class Reach:
    """How far from the target's rows a fitted difference in reward applies.

    A small one, or one where the source has few rows, is mostly the source model's own error at
    that place, and would be wrong anywhere else.
    """

    centre: np.ndarray
    whitening: np.ndarray
    """Takes nine in ten of the target's centred observations inside the unit ball."""
    belief: float
    """The share of the difference that holds everywhere."""
    penalty: float
    """Stands in for the rest, so that leaving the logs never pays just by escaping a correction."""

    @classmethod
    def fit(
        cls, source: SourceModel, target: Transitions, shifts: np.ndarray, misses: np.ndarray
    ) -> "Reach":
        """From the fitted difference `[N]` at the target's rows, and its held-out errors `[N]`."""
        seen = target.observations.astype(np.float64)
        centre = seen.mean(axis=0)
        per_unit = inverse(np.maximum(spread(seen), source.forward.scale[: source.size]))
        x = (seen - centre) * per_unit
        sizes, axes = np.linalg.eigh(x.T @ x / len(x))
        whitening = per_unit[:, None] * axes / np.sqrt(sizes + 1e-3)
        radius = np.quantile(np.linalg.norm((seen - centre) @ whitening, axis=1), 0.9)
        low, high = np.quantile(source.sample[:, : source.size], [0.02, 0.98], axis=0)
        covered = ((low <= seen) & (seen <= high)).mean(axis=0).min()
        clarity = np.linalg.norm(shifts) / max(float(np.linalg.norm(misses)), 1e-300)
        belief = np.interp(clarity, [DOUBTFUL, SURE], [0, 1]) * np.interp(
            covered, [0.5, 0.8], [0, 1]
        )
        return cls(centre, whitening / max(radius, 1e-6), float(belief), min(shifts.mean(), 0.0))

    def limit(self, observations: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """What to add to the rewards `[N]` at `observations`, given the fitted difference there."""
        distance = np.square((observations - self.centre) @ self.whitening).sum(axis=1)
        near = 1 / np.maximum(distance, 1) ** 2
        share = near + (1 - near) * self.belief
        return share * shifts + (1 - share) * self.penalty

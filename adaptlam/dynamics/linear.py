"""A model of the target's one-step effects: the source's model, plus what the target adds to it.

The difference between two domains is usually simpler than either, so a few rows can show it.
Observations must be vectors.
"""

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.basis import Basis
from adaptlam.dynamics.ridge import Ridge


class Dynamics:
    """Weights `[D, 1 + size]` turn the basis into a reward, then a change of observation."""

    def __init__(self, pair: Pair) -> None:
        self.basis = Basis(pair, seed=0)
        self._ours, self.source_features = self.basis(pair.target), self.basis(pair.source)
        self.source_weights = Ridge(self.source_features).weights(_effects(pair.source))
        self.noise = _effects(pair.source) - self.source_features @ self.source_weights
        self._misses = _effects(pair.target) - self._ours @ self.source_weights
        # Repeated rows would fool the choice of penalty, so it is made before any resampling.
        self._penalty = Ridge(self._ours).best_penalty(self._misses)

    def correction(self, rows: np.ndarray) -> np.ndarray:
        """The weights that these rows of the target add to the source's."""
        return Ridge(self._ours[rows]).weights(self._misses[rows], self._penalty)


def _effects(data: Transitions) -> np.ndarray:
    return np.column_stack([data.rewards, data.next_observations - data.observations])

"""A model of the target's one-step effects: the source's model, plus what the target adds to it.

The difference between two domains is usually simpler than either, so a few rows can show it.
Observations must be vectors.
"""

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.basis import Basis
from adaptlam.dynamics.ridge import Ridge
from adaptlam.dynamics.source import effects


class Dynamics:
    """Weights `[D, 1 + size]` turn the basis into a reward, then a change of observation."""

    def __init__(self, pair: Pair) -> None:
        self.basis = Basis(pair, seed=0)
        self._ours, self.source_features = self.basis(pair.target), self.basis(pair.source)
        seen, known = effects(pair.source), pair.source.next_known
        self.source_weights = _fit(self.source_features, seen, known)
        self.noise = (seen - self.source_features @ self.source_weights)[known | ~known.any()]
        self._misses = effects(pair.target) - self._ours @ self.source_weights
        self._known = pair.target.next_known
        # Repeated rows would fool the choice of penalty, so it is made before any resampling.
        told = self._known | ~self._known.any()
        self._penalty = Ridge(self._ours[told]).best_penalty(self._misses[told])

    def correction(self, rows: np.ndarray) -> np.ndarray:
        """The weights that these rows of the target add to the source's."""
        return _fit(self._ours[rows], self._misses[rows], self._known[rows], self._penalty)

    def arrivals(self, data: Transitions) -> np.ndarray:
        """`[N, D]`: each row's next observation, or the source model's where that is unknown."""
        after, unknown = data.next_observations, ~data.next_known
        if unknown.any():
            seen = data.observations[unknown]
            features = self.basis.at(seen, data.actions[unknown])
            after[unknown] = seen + features @ self.source_weights[:, 1:]
        return after


def _fit(
    features: np.ndarray, seen: np.ndarray, known: np.ndarray, penalty: np.ndarray | None = None
) -> np.ndarray:
    """The reward from every row, and the moves from those that are `known`."""
    weights = Ridge(features).weights(seen, penalty)
    if known.any() and not known.all():
        weights[:, 1:] = Ridge(features[known]).weights(seen[known], penalty)[:, 1:]
    return weights

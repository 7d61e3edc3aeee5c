"""Held-out regressions of Bellman backups on (s, a). They are linear, so a refit is instant."""

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.dynamics.ridge import Ridge
from adaptlam.networks.past import stacked
from adaptlam.prediction.basis import Basis
from adaptlam.prediction.decomposition import error_terms, regions

# The learner is hardly regularised, so neither are its stand-ins. They stop short of passing
# through every row, where a linear fit's error has a spike that a network's lacks.
MAX_FREEDOM = 0.75


class Regressions:
    def __init__(self, pair: Pair, fold: np.ndarray, seed: int) -> None:
        if (layout := pair.layout).memory:
            pair = Pair(stacked(layout, pair.target), stacked(layout, pair.source))
        basis = Basis(pair, seed)
        self._features, self._on_source = basis(pair.target), Ridge(basis(pair.source))
        self._held = [fold == k for k in range(fold.max() + 1)]
        self._on_target = [Ridge(self._features[~held]) for held in self._held]
        self._seed = seed

    def terms(self, y: np.ndarray, in_source: np.ndarray) -> np.ndarray:
        """Per-row terms `[2, N]` of ς and ξ. The arguments are as for `from_source`."""
        from_target = self.from_target(y, in_source.mean())
        return error_terms(y, self.from_source(in_source), from_target, 1 - 1 / len(self._held))

    def from_target(self, y: np.ndarray, centre: float) -> np.ndarray:
        """At each row `[N]`, the fit of the other folds, which is `centre` far from them."""
        found = np.empty_like(y)
        for held, ridge in zip(self._held, self._on_target, strict=True):
            found[held] = _fitted(ridge, y[~held] - centre, self._features[held]) + centre
        return found

    def from_source(self, in_source: np.ndarray) -> np.ndarray:
        """The source's fit `[N]` at the target's rows.

        Args:
            in_source: The source's backups `[M]`. Or `[folds, M]`, where the source has been
                changed in the light of the target: each fold's rows then get a fit of their own.
        """
        if in_source.ndim == 2:
            fits = np.stack([self.from_source(backups) for backups in in_source])
            return (fits * np.stack(self._held)).sum(axis=0)
        centre = in_source.mean()
        return _fitted(self._on_source, in_source - centre, self._features) + centre

    def against(self, y: np.ndarray, given: np.ndarray, corrected: np.ndarray) -> np.ndarray:
        """ς and ξ over the source's rows, with the corrected source's fit standing for the truth.

        The held-out ones see only the target's rows, and so miss what its fit gets wrong elsewhere.

        Args:
            y: The target's backups `[N]`.
            given, corrected: The source's `[M]`.
        """
        centre, source = given.mean(), self._on_source
        alone = Ridge(self._features).weights(y[:, None] - centre)
        both = np.column_stack([given, corrected]) - centre
        weights = np.hstack([alone, source.weights(both, source.least_penalty(MAX_FREEDOM))])
        return np.square(source.features @ (weights[:, :2] - weights[:, 2:])).mean(axis=0)

    def cells(self) -> np.ndarray:
        return regions(self._features, self._seed)


def _fitted(ridge: Ridge, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    return at @ ridge.weights(y[:, None], ridge.least_penalty(MAX_FREEDOM))[:, 0]

"""The estimators on a table, where regressions are means and densities are counts."""

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.prediction.decomposition import error_terms
from adaptlam.prediction.density import Density
from adaptlam.training.tabular import pair_ids


class Counts:
    """Only a pair that the source has, and the target has twice, says anything of ς and ξ."""

    def __init__(self, pair: Pair) -> None:
        ids = [pair_ids(data, pair.layout) for data in (pair.target, pair.source)]
        distinct, dense = np.unique(np.concatenate(ids), return_inverse=True)
        self._ours, self._theirs = np.split(dense, [len(pair.target)])
        self._size = len(distinct)
        self._visits, self._in_source = self._sums(np.ones(len(ids[0])), np.ones(len(ids[1])))
        self._telling = (self._visits > 1) & (self._in_source > 0)

    def terms(self, y: np.ndarray, in_source: np.ndarray) -> np.ndarray:
        """Per-row terms `[2, N]` of ς and ξ, holding out one row at a time.

        Given the pair, a row's backup is independent of the rest of its episode.
        """
        ours, theirs = self._sums(y, in_source)
        others = np.maximum(self._visits - 1, 1)
        from_source = theirs / np.maximum(self._in_source, 1)
        return self._masked(error_terms(y, from_source, (ours - y) / others, others / self._visits))

    def from_source(self, in_source: np.ndarray) -> np.ndarray:
        """The source's mean backup `[N]` at each target row's pair; NaN where it has none."""
        theirs = np.bincount(self._theirs, in_source, self._size)[self._ours]
        return np.where(self._in_source > 0, theirs / np.maximum(self._in_source, 1), np.nan)

    def literal_terms(self, y: np.ndarray, in_source: np.ndarray) -> np.ndarray:
        """Sample variances and means in equations 15 and 14. This ξ includes the target's noise."""
        ours, theirs = self._sums(y, in_source)
        mean, from_source = ours / self._visits, theirs / np.maximum(self._in_source, 1)
        variance_of_mean = (y - mean) ** 2 / np.maximum(self._visits - 1, 1)
        return self._masked(np.stack([variance_of_mean, (mean - from_source) ** 2]))

    def cells(self) -> np.ndarray:
        return self._ours

    def density(self) -> Density:
        """β is the harmonic mean of the frequency ratio over target rows that the source shares.

        Rows come more often from pairs that were drawn too often, and this mean undoes that.
        """
        ours, theirs = self._visits / len(self._ours), self._in_source / len(self._theirs)
        shared = theirs > 0
        beta = 1 / np.mean(theirs[shared] / ours[shared]) if shared.any() else 1
        return Density(float(beta), min(1.0, float(2 * np.mean(theirs / (ours + theirs)))))

    def _sums(self, ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each target row, each dataset's sum over that row's pair."""
        return (
            np.bincount(self._ours, ours, self._size)[self._ours],
            np.bincount(self._theirs, theirs, self._size)[self._ours],
        )

    def _masked(self, terms: np.ndarray) -> np.ndarray:
        return np.where(self._telling, terms, np.nan)

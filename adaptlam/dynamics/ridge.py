"""Ridge regression that is factorised once, and then fits any targets at any penalty."""

import numpy as np
from scipy.linalg import eigh

PENALTIES = 10 ** np.arange(-3, 4.1, 0.5)
# Plain generalised cross-validation smooths too little on small, correlated samples.
_CAUTION = 1.4


class Ridge:
    """Features are `[N, D]`, targets `[N, K]`, and penalties one number or `[K]`."""

    def __init__(self, features: np.ndarray) -> None:
        self.features = features
        spectrum, self._axes = eigh(features.T @ features)
        self._spectrum = np.maximum(spectrum, 0)[:, None]

    def weights(self, targets: np.ndarray, penalty: np.ndarray | float | None = None) -> np.ndarray:
        """`[D, K]`. With no penalty given, each column gets its best."""
        penalty = self.best_penalty(targets) if penalty is None else penalty
        return self._axes @ (self._rotated(targets) / (self._spectrum + penalty))

    def best_penalty(self, targets: np.ndarray) -> np.ndarray:
        """By generalised cross-validation."""
        inverse = 1 / (self._spectrum + PENALTIES)
        explained = (inverse * (2 - self._spectrum * inverse)).T @ self._rotated(targets) ** 2
        spare = np.maximum(1 - _CAUTION * self._freedom(), 1e-3)[:, None]
        return PENALTIES[((np.square(targets).sum(axis=0) - explained) / spare**2).argmin(axis=0)]

    def least_penalty(self, freedom: float) -> float:
        """The least at which the fit has at most this many degrees of freedom for each row."""
        return float(PENALTIES[min(int(np.sum(self._freedom() > freedom)), len(PENALTIES) - 1)])

    def _freedom(self) -> np.ndarray:
        return (self._spectrum / (self._spectrum + PENALTIES)).sum(axis=0) / len(self.features)

    def _rotated(self, targets: np.ndarray) -> np.ndarray:
        return self._axes.T @ (self.features.T @ targets)

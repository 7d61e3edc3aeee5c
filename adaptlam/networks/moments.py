"""Statistics of the data as each member sees it: the λ-mixture of target and source."""

from collections.abc import Callable, Sequence

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions

Statistic = Callable[[Transitions], np.ndarray | float]
# A spread below this share of a column's mean is the rounding of float32.
ROUNDING = 1e-7
# No unit makes a real signal this small, but float64 arithmetic leaves such traces in a zero.
NOTHING = 1e-14


def divisor(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """What standardises each column, whatever its units: its spread, unless it is constant.

    A constant column keeps its own scale, or one on which its rounding is small.
    """
    varies = spread > np.maximum(ROUNDING * np.abs(mean), NOTHING)
    return np.where(varies, spread, np.maximum(1, spread / (10 * ROUNDING)))


class Mixture:
    """Each method answers per member, and ignores a dataset whose weight is 0."""

    def __init__(
        self, pair: Pair, lambdas: Sequence[float], sources: Sequence[Transitions] = ()
    ) -> None:
        """`sources` has each member's source, where that is not the pair's."""
        self._target, self.lambdas = pair.target, lambdas
        self.sources = sources or [pair.source] * len(lambdas)
        self._lambdas = np.asarray(lambdas, dtype=np.float64)[:, None]

    def _mix(self, in_target: np.ndarray | float, in_source: np.ndarray | float) -> np.ndarray:
        return (1 - self._lambdas) * in_target + self._lambdas * in_source

    def _in_sources(self, statistic: Statistic) -> np.ndarray:
        """`[K, D]`."""
        found = {source: statistic(source) for source in dict.fromkeys(self.sources)}
        return np.stack([np.atleast_1d(found[source]) for source in self.sources])

    def mean(self, statistic: Statistic) -> np.ndarray:
        """The weighted mean `[K, D]` of a statistic of the two datasets."""
        in_target = statistic(self._target) if min(self.lambdas) < 1 else 0
        return self._mix(in_target, self._in_sources(statistic) if max(self.lambdas) > 0 else 0)

    def largest(self, statistic: Statistic) -> np.ndarray:
        """The larger `[K, D]` of a statistic of the datasets in use."""
        return np.maximum(
            np.where(self._lambdas < 1, statistic(self._target), -np.inf),
            np.where(self._lambdas > 0, self._in_sources(statistic), -np.inf),
        )

    def observation_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation `[K, D]` of vector observations."""
        target_mean, target_variance = _moments(self._target)
        both = self._in_sources(lambda data: np.concatenate(_moments(data)))
        source_mean, source_variance = np.split(both, 2, axis=1)
        between = self._lambdas * (1 - self._lambdas) * (target_mean - source_mean) ** 2
        variance = self._mix(target_variance, source_variance) + between
        return self._mix(target_mean, source_mean), np.sqrt(variance)


def _moments(data: Transitions) -> tuple[np.ndarray, np.ndarray]:
    # In pieces, so that a large dataset is never copied whole in float64.
    pieces = np.array_split(data.frame_index, len(data) // 65536 + 1)
    mean = np.sum([data.frames[p].sum(axis=0, dtype=np.float64) for p in pieces], 0) / len(data)
    squares = np.sum([np.square(data.frames[p] - mean).sum(axis=0) for p in pieces], 0)
    return mean, squares / len(data)

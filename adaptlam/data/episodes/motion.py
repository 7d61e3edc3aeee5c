"""How observations move from row to row, as evidence of where episodes begin and end."""

import numpy as np

# Multiples of the length that nine steps in ten stay below. One step must be far longer to count
# as a reset than the median of several that are suspect for another reason.
JUMP_FACTOR, SUSPECT_FACTOR = 8, 2
MAX_ROWS = 4096


def same(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For two arrays of observations `[N, ...]`, the rows that are equal up to rounding."""
    equal = np.empty(len(one), bool)
    for start in range(0, len(one), MAX_ROWS):
        left, right = one[start : start + MAX_ROWS], other[start : start + MAX_ROWS]
        close = left == right
        if left.dtype.kind == "f" and not close.all():
            close = np.isclose(left, right)
        equal[start : start + len(left)] = close.reshape(len(left), -1).all(axis=1)
    return equal


def sample(rows: np.ndarray) -> np.ndarray:
    """Drawn at random, since a stride could keep step with the episodes."""
    if len(rows) <= MAX_ROWS:
        return rows
    return np.random.default_rng(0).choice(rows, MAX_ROWS)


class Motion:
    """Distances between vector observations, in units of each column's spread."""

    def __init__(self, observations: np.ndarray, ends: np.ndarray) -> None:
        """`observations` `[N, ...]` are in episode order, and `ends` `[N]` marks last rows."""
        self._seen, self._inside = observations, np.flatnonzero(~ends[:-1])
        self._usable = observations.ndim == 2 and len(self._inside) >= 8
        if self._usable:
            rows = sample(self._inside)
            spread = observations[rows].std(axis=0)
            self._scale = 1 / np.where(spread > 1e-20, spread, 1)
            self._steps = self._distances(observations[rows], observations[rows + 1])

    def _distances(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        moves = other - one
        moves *= self._scale
        return np.sqrt(np.einsum("ij,ij->i", moves, moves))

    def leap(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Whether these pairs of observations `[M, D]` are mostly too far apart to be steps."""
        if not self._usable or not len(one):
            return False
        usual = np.quantile(self._steps, 0.9, method="lower")
        return bool(np.median(self._distances(one, other)) > SUSPECT_FACTOR * usual > 0)

    def jumps(self) -> np.ndarray:
        """The rows inside episodes after which the observation leaps."""
        if not self._usable or len(self._inside) < 20:
            return self._inside[:0]
        longest = max(JUMP_FACTOR * np.quantile(self._steps, 0.9), 1.0)
        before, after = self._seen[:-1], self._seen[1:]
        blocks = (slice(start, start + MAX_ROWS) for start in range(0, len(after), MAX_ROWS))
        lengths = np.concatenate([self._distances(before[rows], after[rows]) for rows in blocks])
        return self._inside[lengths[self._inside] > longest]

    def turns(self, most: int = 64) -> int:
        """How many systems seem to take turns: a row is far from the next, but near a later one."""
        if not self._usable or (usual := np.median(self._steps)) < 0.5:
            return 1
        counts = np.arange(2, min(most, len(self._seen) // 8) + 1)
        rows = self._inside[self._inside < len(self._seen) - counts.max(initial=0)][:128]
        if not len(counts) or not len(rows):
            return 1
        lengths = [self._distances(self._seen[rows], self._seen[rows + count]) for count in counts]
        medians = np.median(lengths, axis=1)
        near = (medians > 0) & (medians < 0.4 * usual)
        return int(counts[near.argmax()]) if near.any() else 1

"""Finding the resets that a dataset does not flag."""

import numpy as np

# A step this many times longer than nine in ten of the others is probably a reset.
JUMP_FACTOR = 8


def unflagged_resets(
    observations: np.ndarray, following: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Rows with no end flag whose next observation is not the next row's observation."""
    resets = np.zeros(len(ends), dtype=bool)
    for start in range(0, len(ends) - 1, 4096):
        after = observations[start + 1 : start + 4097]
        claimed = following[start : start + len(after)]
        same = np.isclose(claimed, after) if after.dtype.kind == "f" else claimed == after
        resets[start : start + len(after)] = ~same.reshape(len(after), -1).all(axis=1)
    return resets & ~ends


def jumps(observations: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Rows with no end flag after which a vector observation leaps."""
    inside = np.flatnonzero(~ends[:-1])
    if observations.ndim != 2 or len(inside) < 20:
        return inside[:0]
    spread = observations.std(axis=0)
    steps = np.diff(observations, axis=0)[inside] / np.where(spread > 0, spread, 1)
    lengths = np.linalg.norm(steps, axis=1)
    return inside[lengths > max(JUMP_FACTOR * np.quantile(lengths, 0.9), 1.0)]

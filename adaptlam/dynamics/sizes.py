"""The sizes of a table's columns. It needs no PyTorch, which `inspect` should not wait for."""

import numpy as np

# Below this share of a column's size, a variation is float32 rounding.
ROUNDING = 1e-6


def spread(table: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, and exactly 0 where it is constant."""
    deviation = table.std(axis=0, dtype=np.float64)
    return np.where(deviation > ROUNDING * np.abs(table).max(axis=0), deviation, 0)


def extent(table: np.ndarray) -> np.ndarray:
    """`[2, ...]`: each column's lowest and highest value."""
    return np.stack([table.min(axis=0), table.max(axis=0)])


def inverse(scale: np.ndarray) -> np.ndarray:
    """1 / scale, and 0 for a constant column, which so drops out whatever its units."""
    return np.divide(1, scale, out=np.zeros(scale.shape), where=scale > 0)


def lasting_variance(residuals: np.ndarray) -> np.ndarray:
    """Errors that last from step to step make the rows worth fewer independent ones."""
    variance = np.square(residuals).mean(axis=0)
    echo = ((residuals[1:] * residuals[:-1]).mean(axis=0) * inverse(variance)).clip(0, 0.9)
    return np.maximum(variance * (1 + echo) / (1 - echo), 1e-30)

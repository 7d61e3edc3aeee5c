"""The values that the columns of observations can take."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

MAX_LEVELS = 256
# In `censoring`, beside 1 and -1: the value could be anything.
UNKNOWN = 2


@dataclass(frozen=True, eq=False)
class Columns:
    """Bounds, whole steps, one-hot groups and angles."""

    bounds: Tensor
    """The lowest and highest value seen `[2, D]`."""
    steps: np.ndarray
    """`[D]`: the spacing of a column that takes evenly spaced values, and 0 for any other."""
    one_hot: np.ndarray
    """`[groups, 2]`: where each run of columns with exactly one of them high starts and stops."""
    angles: np.ndarray
    """`[pairs, 2]`: the columns that are the cosine and sine of one angle."""
    radii: np.ndarray
    """`[pairs, 2]`: their amplitudes."""

    @classmethod
    def of(cls, observations: np.ndarray, bounds: np.ndarray) -> "Columns":
        """As found in `observations` `[N, D]`, which lie within `bounds` `[2, D]`."""
        seen, (low, high) = observations.astype(np.float64), bounds.astype(np.float64)
        steps = np.array([_step(column) for column in seen.T])
        binary = (steps > 0) & (high - low < 1.5 * steps)
        return cls(
            torch.tensor(np.stack([low, high])),
            steps,
            _one_hot(seen > low, binary),
            *_angles(seen, ~binary),
        )

    @cached_property
    def restricted(self) -> bool:
        """Whether any column cannot take every value within its bounds."""
        return bool(self.steps.any() or len(self.angles))

    def shifted(self, observations: Tensor, shifts: Tensor, uniform: Tensor) -> Tensor:
        """`observations + shifts` `[N, D]`, as values of the right kind, though not yet bounded.

        Rounding is unbiased, by the `uniform` numbers `[N, D]`. Gradients pass straight through it.
        """
        wanted = observations + shifts
        moved = wanted.detach().clone()
        if len(whole := np.flatnonzero(self.steps)):
            steps = torch.tensor(self.steps[whole])
            count = (shifts[:, whole].detach() / steps + uniform[:, whole]).floor()
            moved[:, whole] = observations[:, whole].detach() + steps * count
        for start, stop in self.one_hot.tolist():
            low, high = self.bounds[:, start:stop]
            total = ((wanted[:, start:stop].detach() - low) / (high - low)).clamp(1e-12).cumsum(1)
            chosen = (total < uniform[:, start, None] * total[:, -1:]).sum(dim=1, keepdim=True)
            moved[:, start:stop] = torch.where(chosen == torch.arange(stop - start), high, low)
        for pair, radii in zip(self.angles, torch.tensor(self.radii), strict=True):
            moved[:, pair] /= (moved[:, pair] / radii).norm(dim=1, keepdim=True).clamp(1e-9)
        return moved + (wanted - wanted.detach())


def find_saturation(observations: np.ndarray) -> np.ndarray:
    """`[2, D]`: the floor and ceiling at which a continuous column piles up, or else ∓infinity."""
    ends = np.stack([observations.min(axis=0), observations.max(axis=0)])
    piled = np.stack([(observations == end).sum(axis=0) for end in ends])
    levels = np.array([len(np.unique(column)) for column in observations.T])
    real = (piled > max(5, len(observations) / 500)) & (levels > len(observations) / 10)
    return np.where(real, ends, [[-np.inf], [np.inf]])


def censoring(after: np.ndarray, known: np.ndarray, saturation: np.ndarray) -> np.ndarray:
    """`[N, 1 + D]`, after a 0 for the reward: 1 at a ceiling, -1 at a floor, and otherwise 0.

    A row of `after` `[N, D]` that is not `known` `[N]` has `UNKNOWN` in every column.
    """
    sides = (after == saturation[1]).astype(np.int8) - (after == saturation[0])
    sides[~known] = UNKNOWN
    return np.pad(sides, ((0, 0), (1, 0)))


def uncensored(seen: np.ndarray, expected: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """What was seen, or else what was expected, where nothing was or it lies past a limit."""
    return np.where((sides == UNKNOWN) | (sides * (expected - seen) > 0), expected, seen)


def _step(column: np.ndarray) -> float:
    levels = np.unique(column)
    if not 2 <= len(levels) <= min(MAX_LEVELS, len(column) // 4):
        return 0.0
    gaps = np.diff(levels)
    counts = np.round(gaps / gaps.min())
    even = np.abs(gaps / gaps.min() - counts).max() < 0.01 and counts.sum() <= 4 * MAX_LEVELS
    return float(gaps.sum() / counts.sum()) if even else 0.0


def _one_hot(high: np.ndarray, binary: np.ndarray) -> np.ndarray:
    groups, start = [], 0
    while start < len(binary):
        count, stop = np.zeros(len(high)), start
        while stop < len(binary) and binary[stop] and count.min() == 0 and count.max() <= 1:
            count, stop = count + high[:, stop], stop + 1
        if found := bool((count == 1).all()):
            groups.append((start, stop))
        start = stop if found else start + 1
    return np.array(groups, dtype=np.int64).reshape(-1, 2)


def _angles(seen: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs on an ellipse about 0, which is when one's square falls linearly with the other's."""
    squares = np.square(seen)
    varied = np.flatnonzero(allowed & (squares.std(axis=0) > 1e-6 * squares.max(axis=0)))
    mean, size = squares.mean(axis=0), squares.std(axis=0)
    unit = (squares[:, varied] - mean[varied]) / size[varied]
    pairs = varied[np.argwhere(np.triu(unit.T @ unit / len(unit) < -1 + 1e-6))]
    radii = np.sqrt(size[pairs] * (mean[pairs] / size[pairs]).sum(axis=1, keepdims=True))
    return pairs, radii

"""Random datasets of a given size, for timing."""

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions

VECTOR, IMAGE = (8,), (64, 64, 3)
EPISODE, CHOICES, DIMENSIONS = 100, 4, 2


def dataset(rows: int, discrete: bool, shape: tuple[int, ...], seed: int) -> Transitions:
    rng, step = np.random.default_rng(seed), np.arange(rows)
    count = rows + rows // EPISODE
    if len(shape) == 3:
        frames = rng.integers(256, size=(count, *shape), dtype=np.uint8)
    else:
        frames = rng.standard_normal((count, *shape), np.float32)
    if discrete:
        actions = rng.integers(CHOICES, size=rows)
    else:
        actions = rng.uniform(-1, 1, (rows, DIMENSIONS)).astype(np.float32)
    index = step + step // EPISODE
    return Transitions(
        frames=frames,
        frame_index=index,
        next_frame_index=index + 1,
        actions=actions,
        rewards=rng.standard_normal(rows, np.float32),
        terminated=step % (2 * EPISODE) == EPISODE - 1,
        truncated=step % (2 * EPISODE) == 2 * EPISODE - 1,
        action_size=CHOICES if discrete else DIMENSIONS,
    )


def pair(discrete: bool, shape: tuple[int, ...] = VECTOR, rows: int = 40_000) -> Pair:
    return Pair(dataset(1000, discrete, shape, 0), dataset(rows, discrete, shape, 1))

"""Shortest distances over a grid."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

FAR = 200.0
"""Stands for unreachable. It is finite so that the other terms of a heuristic still count."""


class Distances:
    """Path lengths through the `free` cells of a grid `[H, W]`."""

    def __init__(self, free: np.ndarray, diagonal: bool = True) -> None:
        self._shape = height, width = free.shape
        number = np.arange(free.size).reshape(free.shape)
        padded = np.pad(free, 1)

        def shifted(dy: int, dx: int) -> np.ndarray:
            return padded[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]

        starts, ends, lengths = [], [], []
        for dy, dx in ((0, 1), (1, 0), *(((1, 1), (1, -1)) if diagonal else ())):
            # Nothing squeezes between two blocked cells that touch at a corner.
            cells = number[free & shifted(dy, dx) & (shifted(dy, 0) | shifted(0, dx))]
            starts.append(cells)
            ends.append(cells + dy * width + dx)
            lengths.append(np.full(len(cells), math.hypot(dy, dx)))
        self._graph = sparse.csr_matrix(
            (np.concatenate(lengths), (np.concatenate(starts), np.concatenate(ends))),
            shape=(free.size, free.size),
        )

    def to(self, y: int, x: int) -> np.ndarray:
        """From every cell to one, `[H, W]`; infinite where there is no way."""
        flat = csgraph.dijkstra(self._graph, directed=False, indices=y * self._shape[1] + x)
        return flat.reshape(self._shape)

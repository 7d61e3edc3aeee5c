"""Shortest distances over a grid."""

import math

import numpy as np
from scipy import ndimage, sparse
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
        _, nearest = ndimage.distance_transform_edt(~free, return_indices=True)
        self._nearest_free = number[tuple(nearest)]
        self._free = free
        self._tables: dict[tuple[int, int], list[list[float]]] = {}

    def to(self, y: int, x: int) -> np.ndarray:
        """From every cell to one, `[H, W]`; infinite where there is no way."""
        flat = csgraph.dijkstra(self._graph, directed=False, indices=self._nearest_free[y, x])
        return flat.reshape(self._shape)

    def between(self, x: float, y: float, goal_x: float, goal_y: float) -> float:
        """From one point to another. One in a blocked cell counts as in the nearest free cell."""
        goal = int(goal_y), int(goal_x)
        if goal not in self._tables:
            # Lists, because the search reads one number at a time.
            self._tables[goal] = self.to(*goal).take(self._nearest_free).clip(max=FAR).tolist()
        return self._tables[goal][int(y)][int(x)]

    def is_free(self, x: float, y: float) -> bool:
        height, width = self._shape
        return 0 <= x < width and 0 <= y < height and self._free[int(y), int(x)]

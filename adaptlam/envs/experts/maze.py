"""Maze: walk down the distance to the cheese."""

from collections.abc import Iterator

import numpy as np

from adaptlam.envs.experts.distances import Distances
from adaptlam.envs.procgen.engine import ACTIONS
from adaptlam.envs.procgen.state import GameState

CHEESE, WALL = 2, 51
# A maze has one shortest path, so without some slips a level would give only one episode.
SLIP = 0.1
# The (dy, dx) of each action. A diagonal moves sideways only, and actions from 9 up do nothing.
_MOVES = [(0, -1)] * 3 + [(-1, 0), (0, 0), (1, 0)] + [(0, 1)] * 3 + [(0, 0)] * 6
_STRAIGHT = (1, 7, 3, 5)


def walk(start: GameState, noise: float, rng: np.random.Generator) -> Iterator[int]:
    # The border saves a bounds check.
    grid = np.pad(start.grid, 1, constant_values=WALL)
    distance = Distances(grid != WALL, diagonal=False).to(*np.argwhere(grid == CHEESE)[0])
    y, x = start.cell[0] + 1, start.cell[1] + 1
    while True:
        if rng.random() < SLIP + (1 - SLIP) * noise:
            action = int(rng.integers(ACTIONS))
        else:
            action = min(_STRAIGHT, key=lambda a: distance[y + _MOVES[a][0], x + _MOVES[a][1]])
        yield action
        dy, dx = _MOVES[action]
        if grid[y + dy, x + dx] != WALL:
            y, x = y + dy, x + dx

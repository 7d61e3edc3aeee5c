"""Caveflyer: fly to the goal without shooting."""

import math
from collections.abc import Hashable

from adaptlam.envs.experts.fields import Distances
from adaptlam.envs.experts.guide import LEFT, RIGHT, UP, UP_LEFT, UP_RIGHT, Guide
from adaptlam.envs.procgen.state import FREE, GameState

GOAL, OBSTACLE, TARGET = 1, 2, 3


class Caveflyer(Guide):
    macros = tuple((action,) * 3 for action in (UP, UP_LEFT, UP_RIGHT, LEFT, RIGHT))
    variants = 12

    def __init__(self, start: GameState) -> None:
        free = start.grid == FREE
        for x, y, kind in start.entities[["x", "y", "type"]].tolist():
            if kind == GOAL:
                self._goal: tuple[float, float] = x, y
            elif kind in (OBSTACLE, TARGET):
                free[int(y), int(x)] = False
        self._cave = Distances(free)

    def judge(self, state: GameState, steps: int) -> tuple[float, Hashable]:
        x, y, vx, vy, _, _, _, rotation, _ = state.entities[0].item()
        here = self._cave.between(x, y, *self._goal)
        # The ship drifts and turns slowly, so where it is heading counts as much as where it is.
        ahead = x + 2 * vx + 0.7 * math.sin(rotation), y + 2 * vy + 0.7 * math.cos(rotation)
        soon = here + 2.5
        if self._cave.is_free(*ahead):
            soon = min(soon, self._cave.between(*ahead, *self._goal))
        key = round(2 * x), round(2 * y), round(4 * vx), round(4 * vy), round(rotation / 0.4) % 16
        return 2.5 * (here + soon), key

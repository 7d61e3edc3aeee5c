"""Dodgeball: hit every enemy, then reach the door."""

import math
from collections.abc import Hashable

import numpy as np

from adaptlam.envs.experts.fields import Distances
from adaptlam.envs.experts.guide import FIRE, IDLE, Guide
from adaptlam.envs.procgen.state import GameState

WALL, BALL, ENEMY, DOOR = 1, 3, 4, 5
# Walls kill on touch, so routes keep this far from them.
CLEARANCE = 0.7
# A ball hits within 1.5; the margin is for enemies that turn while it flies.
REACH = 1.3
FLIGHT_STEPS = 24
# Nearer than this, an enemy is no easier to hit.
THROWING_RANGE = 4

_MOVES = [action for action in range(9) if action != IDLE]


class Dodgeball(Guide):
    macros = (*((move,) * 3 for move in _MOVES), *((move, FIRE) for move in _MOVES))
    variants = 8

    def __init__(self, start: GameState) -> None:
        entities = start.entities.tolist()
        self._walls = [e for e in entities if e[6] == WALL]
        self._door = next(e[:2] for e in entities if e[6] == DOOR)
        ys, xs = np.indices(start.grid.shape) + 0.5
        free = np.ones(start.grid.shape, bool)
        for x, y, _, _, rx, ry, *_ in self._walls:
            free &= (abs(xs - x) >= rx + CLEARANCE) | (abs(ys - y) >= ry + CLEARANCE)
        self._room = Distances(free)

    def judge(self, state: GameState, steps: int) -> tuple[float, Hashable]:
        entities = state.entities.tolist()
        x, y, *_, rotation, _ = entities[0]
        alive = [e for e in entities if e[6] == ENEMY]
        # Counting a well-aimed ball at once saves searching blindly until it lands.
        spared = alive
        for ball in (e for e in entities if e[6] == BALL):
            victim = self._victim(ball, spared)
            spared = [enemy for enemy in spared if enemy is not victim]
        if spared:
            way = max(min(self._room.between(x, y, *e[:2]) for e in spared), THROWING_RANGE)
        else:
            way = self._room.between(x, y, *self._door)
        key = round(x), round(y), round(rotation, 1), len(alive), len(spared), steps // 8
        return 4 * way + 70 * len(spared) + 10 * len(alive), key

    def _victim(self, ball: tuple, enemies: list[tuple]) -> tuple | None:
        radius = ball[4]
        stops = [_impact(ball, wall, wall[4] + radius, wall[5] + radius) for wall in self._walls]
        first, victim = min([FLIGHT_STEPS, *stops]), None
        for enemy in enemies:
            if (when := _impact(ball, enemy, REACH, REACH)) < first:
                first, victim = when, enemy
        return victim


def _impact(ball: tuple, other: tuple, rx: float, ry: float) -> float:
    """Steps until `ball` enters the box around `other`, if both keep their velocities."""
    enter, leave = 0.0, math.inf
    for axis, radius in enumerate((rx, ry)):
        gap, speed = other[axis] - ball[axis], ball[axis + 2] - other[axis + 2]
        if speed:
            near, far = sorted(((gap - radius) / speed, (gap + radius) / speed))
            enter, leave = max(enter, near), min(leave, far)
        elif abs(gap) >= radius:
            return math.inf
    return enter if enter < leave else math.inf

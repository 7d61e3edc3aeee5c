"""What the search needs to know about each game."""

import math
from collections.abc import Hashable
from itertools import pairwise, permutations
from typing import ClassVar

import numpy as np

from adaptlam.envs.experts.distances import Distances
from adaptlam.envs.procgen.state import FREE, GameState

Macro = tuple[int, ...]
LEFT, DOWN, IDLE, UP, RIGHT, FIRE = 1, 3, 4, 5, 7, 9
UP_LEFT, UP_RIGHT = 2, 8
_MOVES = [action for action in range(9) if action != IDLE]


class Guide:
    """Made for one level, from its first state."""

    macros: ClassVar[tuple[Macro, ...]]
    """The short runs of actions that plans are made of."""
    variants: ClassVar[int]
    """About how many episodes make 400 transitions, a level's share of 40,000 over 100 levels."""

    def __init__(self, start: GameState) -> None:
        pass

    def judge(self, state: GameState, steps: int) -> tuple[float, Hashable]:
        """A generous guess at the steps left to win, and a key that near-equal states share."""
        raise NotImplementedError

    def least_return(self, state: GameState) -> float:
        """A win that earns less than this from `state` on is refused."""
        return 0.0


class Caveflyer(Guide):
    """Fly to the goal without shooting."""

    GOAL, OBSTACLE, TARGET = 1, 2, 3
    macros = tuple((action,) * 3 for action in (UP, UP_LEFT, UP_RIGHT, LEFT, RIGHT))
    variants = 12

    def __init__(self, start: GameState) -> None:
        free = start.grid == FREE
        for x, y, kind in start.entities[["x", "y", "type"]].tolist():
            if kind == self.GOAL:
                self._goal: tuple[float, float] = x, y
            elif kind in (self.OBSTACLE, self.TARGET):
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


class Climber(Guide):
    """Collect the coins from the bottom up."""

    COIN = 1
    macros = tuple((action,) * 3 for action in (RIGHT, LEFT, UP_RIGHT, UP_LEFT, UP, IDLE))
    variants = 6

    def __init__(self, start: GameState) -> None:
        self._air = Distances(start.grid == FREE)

    def judge(self, state: GameState, steps: int) -> tuple[float, Hashable]:
        entities = state.entities.tolist()
        x, y, vx, vy = entities[0][:4]
        coins = sorted((e[:2] for e in entities if e[6] == self.COIN), key=lambda coin: coin[1])
        route = sum(self._air.between(*a, *b) for a, b in pairwise([(x, y), *coins]))
        key = round(1.5 * x), round(y), round(4 * vx), round(1.5 * vy), len(coins)
        # The charge per coin makes taking one better than brushing past it.
        return 5 * (route + 3 * (len(coins) - 1)), key


class Dodgeball(Guide):
    """Hit every enemy, then reach the door."""

    WALL, BALL, ENEMY, DOOR = 1, 3, 4, 5
    # Walls kill on touch, so routes keep this far from them.
    CLEARANCE = 0.7
    # A ball hits within 1.5; the margin is for enemies that turn while it flies.
    REACH = 1.3
    FLIGHT_STEPS = 24
    # Nearer than this, an enemy is no easier to hit.
    THROWING_RANGE = 4
    macros = (*((move,) * 3 for move in _MOVES), *((move, FIRE) for move in _MOVES))
    variants = 8

    def __init__(self, start: GameState) -> None:
        entities = start.entities.tolist()
        self._walls = [e for e in entities if e[6] == self.WALL]
        self._door = next(e[:2] for e in entities if e[6] == self.DOOR)
        ys, xs = np.indices(start.grid.shape) + 0.5
        free = np.ones(start.grid.shape, bool)
        for x, y, _, _, rx, ry, *_ in self._walls:
            free &= (abs(xs - x) >= rx + self.CLEARANCE) | (abs(ys - y) >= ry + self.CLEARANCE)
        self._room = Distances(free)

    def judge(self, state: GameState, steps: int) -> tuple[float, Hashable]:
        entities = state.entities.tolist()
        x, y, *_, rotation, _ = entities[0]
        alive = [e for e in entities if e[6] == self.ENEMY]
        # Counting a well-aimed ball at once saves searching blindly until it lands.
        spared = alive
        for ball in (e for e in entities if e[6] == self.BALL):
            victim = self._victim(ball, spared)
            spared = [enemy for enemy in spared if enemy is not victim]
        if spared:
            way = max(min(self._room.between(x, y, *e[:2]) for e in spared), self.THROWING_RANGE)
        else:
            way = self._room.between(x, y, *self._door)
        key = round(x), round(y), round(rotation, 1), len(alive), len(spared), steps // 8
        return 4 * way + 70 * len(spared) + 10 * len(alive), key

    def _victim(self, ball: tuple, enemies: list[tuple]) -> tuple | None:
        radius = ball[4]
        stops = [_impact(ball, wall, wall[4] + radius, wall[5] + radius) for wall in self._walls]
        first, victim = min([self.FLIGHT_STEPS, *stops]), None
        for enemy in enemies:
            if (when := _impact(ball, enemy, self.REACH, self.REACH)) < first:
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


class Miner(Guide):
    """Dig out every diamond, then leave."""

    # Types 1 and 3 are boulders, at rest and falling.
    DIAMOND, FALLING_DIAMOND, EXIT = 2, 4, 6
    EXIT_REWARD = 10
    macros = ((LEFT,), (RIGHT,), (DOWN,), (UP,))
    variants = 16

    def __init__(self, start: GameState) -> None:
        door = start.entities[start.entities["type"] == self.EXIT][0]
        self._exit = int(door["y"]), int(door["x"])

    def judge(self, state: GameState, steps: int) -> tuple[float, Hashable]:
        cell = state.cell
        tour = min(
            sum(abs(a[0] - b[0]) + abs(a[1] - b[1]) for a, b in pairwise([cell, *way, self._exit]))
            for way in permutations(self._diamonds(state))
        )
        # Only what can fall is in the key; with the dug earth, hardly two states would match.
        loose = np.where(state.grid <= self.FALLING_DIAMOND, state.grid, 0)
        return 2 * tour, (cell, loose.tobytes())

    def least_return(self, state: GameState) -> float:
        """The exit is open for the first step, as the game has not yet counted its diamonds."""
        return self.EXIT_REWARD + len(self._diamonds(state))

    def _diamonds(self, state: GameState) -> list[tuple[int, int]]:
        ys, xs = np.nonzero((state.grid == self.DIAMOND) | (state.grid == self.FALLING_DIAMOND))
        return list(zip(ys.tolist(), xs.tolist(), strict=True))

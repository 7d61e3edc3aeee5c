"""Climber: collect the coins from the bottom up."""

from collections.abc import Hashable
from itertools import pairwise

from adaptlam.envs.experts.fields import Distances
from adaptlam.envs.experts.guide import IDLE, LEFT, RIGHT, UP, UP_LEFT, UP_RIGHT, Guide
from adaptlam.envs.procgen.state import FREE, GameState

COIN = 1


class Climber(Guide):
    macros = tuple((action,) * 3 for action in (RIGHT, LEFT, UP_RIGHT, UP_LEFT, UP, IDLE))
    variants = 6

    def __init__(self, start: GameState) -> None:
        self._air = Distances(start.grid == FREE)

    def judge(self, state: GameState, steps: int) -> tuple[float, Hashable]:
        entities = state.entities.tolist()
        x, y, vx, vy = entities[0][:4]
        coins = sorted((e[:2] for e in entities if e[6] == COIN), key=lambda coin: coin[1])
        route = sum(self._air.between(*a, *b) for a, b in pairwise([(x, y), *coins]))
        key = round(1.5 * x), round(y), round(4 * vx), round(1.5 * vy), len(coins)
        # The charge per coin makes taking one better than brushing past it.
        return 5 * (route + 3 * (len(coins) - 1)), key

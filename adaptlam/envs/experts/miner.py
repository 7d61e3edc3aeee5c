"""Miner: dig out every diamond, then leave."""

from collections.abc import Hashable
from itertools import pairwise, permutations

import numpy as np

from adaptlam.envs.experts.guide import DOWN, LEFT, RIGHT, UP, Guide
from adaptlam.envs.procgen.state import GameState

BOULDER, DIAMOND, FALLING_BOULDER, FALLING_DIAMOND, EXIT = 1, 2, 3, 4, 6
EXIT_REWARD = 10


class Miner(Guide):
    macros = ((LEFT,), (RIGHT,), (DOWN,), (UP,))
    variants = 16

    def __init__(self, start: GameState) -> None:
        door = start.entities[start.entities["type"] == EXIT][0]
        self._exit = int(door["y"]), int(door["x"])

    def judge(self, state: GameState, steps: int) -> tuple[float, Hashable]:
        cell = state.cell
        tour = min(
            sum(abs(a[0] - b[0]) + abs(a[1] - b[1]) for a, b in pairwise([cell, *way, self._exit]))
            for way in permutations(_diamonds(state))
        )
        # Only what can fall is in the key; with the dug earth, hardly two states would match.
        loose = np.where(state.grid <= FALLING_DIAMOND, state.grid, 0)
        return 2 * tour, (cell, loose.tobytes())

    def least_return(self, state: GameState) -> float:
        """The exit is open for the first step, as the game has not yet counted its diamonds."""
        return EXIT_REWARD + len(_diamonds(state))


def _diamonds(state: GameState) -> list[tuple[int, int]]:
    ys, xs = np.nonzero((state.grid == DIAMOND) | (state.grid == FALLING_DIAMOND))
    return list(zip(ys.tolist(), xs.tolist(), strict=True))

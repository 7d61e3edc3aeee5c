"""What the search needs to know about a game."""

from collections.abc import Hashable
from typing import ClassVar

from adaptlam.envs.procgen.state import GameState

Macro = tuple[int, ...]
LEFT, DOWN, IDLE, UP, RIGHT, FIRE = 1, 3, 4, 5, 7, 9
UP_LEFT, UP_RIGHT = 2, 8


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

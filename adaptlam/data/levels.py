"""Procgen's games, and ranges of their levels as people write them."""

import re

from adaptlam.errors import InputError

GAMES = (
    *("bigfish", "bossfight", "caveflyer", "chaser", "climber", "coinrun", "dodgeball"),
    *("fruitbot", "heist", "jumper", "leaper", "maze", "miner", "ninja", "plunder", "starpilot"),
)
# The engine holds the level after the last one in an int32.
LAST_LEVEL = 2**31 - 2


def parse_levels(levels: object) -> range:
    if match := re.fullmatch(r"\s*([0-9]{1,10})\s*(?:[-–]\s*([0-9]{1,10})\s*)?", str(levels)):
        first, last = int(match[1]), int(match[2] or match[1])
        if first <= last <= LAST_LEVEL:
            return range(first, last + 1)
    raise InputError(
        f"levels cannot be {levels!r}: give one level, or the first and last such as 100-199, "
        f"between 0 and {LAST_LEVEL}."
    )

"""Best-first search over saved games."""

import heapq
import math
from collections import Counter
from random import Random
from typing import NamedTuple

from adaptlam.envs.experts.guides import Guide, Macro
from adaptlam.envs.procgen.engine import Engine
from adaptlam.envs.procgen.state import GameState

# Both are in steps. Jitter varies the plans; the charge drives the search out of a dead end.
JITTER = 3
REVISIT_CHARGE = 5


class Plan(NamedTuple):
    actions: tuple[int, ...]
    wins: bool
    """If not, the actions lead to the most promising state that was found."""


class _Node(NamedTuple):
    saved: bytes
    actions: tuple[int, ...]
    earned: float
    region: tuple[int, int, float]


def search(
    engine: Engine, guide: Guide, start: GameState, budget: int, rng: Random, opening: Macro = ()
) -> tuple[Plan, int]:
    """A plan from `start` that begins with `opening`, and how many macros were tried for it.

    The search ends at the first win, or with the expansion that uses up `budget`.
    """
    least = guide.least_return(start)
    root = _Node(start.for_planning(), (), 0.0, (0, 0, math.nan))
    queue = [(0.0, 0, 0, root)]
    visits: Counter[tuple] = Counter()
    seen = set()
    best, nearest = opening or rng.choice(guide.macros), math.inf
    tried = 0
    while queue and tried < budget:
        cost, order, charged, node = heapq.heappop(queue)
        if owed := visits[node.region] - charged:
            heapq.heappush(queue, (cost + REVISIT_CHARGE * owed, order, charged + owed, node))
            continue
        visits[node.region] += 1
        for macro in (opening,) if opening and node is root else guide.macros:
            tried += 1
            engine.restore(node.saved)
            taken, reward, ended = _play(engine, macro)
            actions, earned = node.actions + taken, node.earned + reward
            if ended and engine.won and earned >= least:
                return Plan(actions, True), tried
            if ended or len(actions) >= engine.time_limit:
                continue
            state = engine.save()
            left, key = guide.judge(state, len(actions))
            if key in seen:
                continue
            seen.add(key)
            if left < nearest:
                best, nearest = actions, left
            y, x = state.cell
            child = _Node(state.for_planning(), actions, earned, (y // 2, x // 2, earned))
            heapq.heappush(queue, (len(actions) + left + JITTER * rng.random(), tried, 0, child))
    return Plan(best, False), tried


def _play(engine: Engine, macro: Macro) -> tuple[Macro, float, bool]:
    """The actions taken before any end, their reward, and whether the episode ended."""
    earned = 0.0
    for count, action in enumerate(macro, 1):
        reward, ended = engine.step(action)
        earned += reward
        if ended:
            return macro[:count], earned, True
    return macro, earned, False

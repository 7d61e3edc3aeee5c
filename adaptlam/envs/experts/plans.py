"""Numbered plans for each level, searched for once and kept on disk.

A plan depends only on its game, level and number, so datasets of any size, range, seed, noise or
graphics share them, and the cache changes nothing but the time taken.
"""

import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from random import Random

from adaptlam import files
from adaptlam.envs.experts.guides import Guide, Macro
from adaptlam.envs.experts.search import Plan, search
from adaptlam.envs.procgen import Settings
from adaptlam.envs.procgen.engine import ACTIONS, Engine
from adaptlam.envs.procgen.state import GameState
from adaptlam.errors import StorageError

# Raise it with any change to the search, a guide or the file layout.
FORMAT = 1
# Search times have a long tail, so starting again beats one long search.
BUDGETS = (1500, 1500, 3000, 6000)
# How much of plan 0 each attempt at another plan keeps. Keeping more makes the search easier.
KEPT_SHARES = (0.0, 0.5, 0.75)
MAX_RANDOM_MACROS = 3


def plan_folder(game: str) -> Path:
    return files.home() / "cache" / "procgen" / f"plans-v{FORMAT}" / game


class Planner:
    """Plans for one level."""

    def __init__(self, settings: Settings, kind: type[Guide], level: int, start: GameState) -> None:
        self._settings, self._kind, self._level, self._start = settings, kind, level, start

    @cached_property
    def guide(self) -> Guide:
        return self._kind(self._start)

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self._settings, self._level)

    def plan(self, number: int) -> Plan:
        path = plan_folder(self._settings.game) / f"{self._level}-{number}.json"
        if (plan := _read(path)) is None:
            rng = Random(f"{self._level}-{number}")
            plan = self._vary(self.plan(0), rng) if number else self._solve(rng)
            _write(path, plan)
        return plan

    def search(
        self, state: GameState, budget: int, rng: Random, opening: Macro = ()
    ) -> tuple[Plan, int]:
        return search(self._engine, self.guide, state, budget, rng, opening)

    def _solve(self, rng: Random) -> Plan:
        for budget in BUDGETS:
            plan, _ = self.search(self._start, budget, rng)
            if plan.wins:
                break
        return plan

    def _vary(self, first: Plan, rng: Random) -> Plan:
        """Another way to win, after a few random moves; `first` again if none is quickly found."""
        for share in KEPT_SHARES if first.wins else ():
            opening = first.actions[: int(share * len(first.actions))]
            for _ in range(rng.randint(1 if share else 0, MAX_RANDOM_MACROS)):
                opening += rng.choice(self.guide.macros)
            budget = 200 + int(15 * (1 - share) * len(first.actions))
            plan, _ = self.search(self._start, budget, rng, opening)
            if plan.wins:
                return plan
        return first


def _read(path: Path) -> Plan | None:
    """None for a missing or damaged file, which is then made again."""
    try:
        saved = json.loads(path.read_bytes())
        plan = Plan(tuple(int(digit, ACTIONS) for digit in saved["actions"]), bool(saved["wins"]))
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return plan if plan.actions else None


def _write(path: Path, plan: Plan) -> None:
    """Racing writers write the same bytes, and a cache that cannot be written only costs time."""
    digits = "".join(f"{action:x}" for action in plan.actions)
    with suppress(StorageError):
        files.write(path, json.dumps({"actions": digits, "wins": plan.wins}))

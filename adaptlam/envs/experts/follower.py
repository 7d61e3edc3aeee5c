"""Following plans, and finding a way on when noise has spoiled one."""

from collections import defaultdict, deque
from collections.abc import Iterator
from random import Random

import numpy as np

from adaptlam.envs.experts.guide import Guide
from adaptlam.envs.experts.plans import Planner
from adaptlam.envs.procgen import ProcgenEnv
from adaptlam.envs.procgen.engine import ACTIONS

# Searching again after every random action would take hours. Instead an episode earns the right
# to try this many macros, at its start and with each step, which bounds the cost per transition.
FIRST_CREDIT = 200
CREDIT_PER_STEP = 4
# A slip can make a level unwinnable, and waiting for its time-out would fill the data with one
# scene. The expert gives up after this many times its plan's length.
PATIENCE = 5


class Follower:
    def __init__(self, kind: type[Guide], noise: float, rng: np.random.Generator) -> None:
        self._kind, self._noise, self._rng = kind, noise, rng
        self._unused: defaultdict[int, list[int]] = defaultdict(list)
        self._dealt: defaultdict[int, int] = defaultdict(int)

    def actions(self, env: ProcgenEnv, level: int) -> Iterator[int]:
        """For the episode that `env` has just begun. They run out if the expert gives up."""
        planner = Planner(env.settings, self._kind, level, env.hidden_state())
        plan = planner.plan(self._deal(level))
        ahead, credit = deque(plan.actions), FIRST_CREDIT
        rng = Random(int(self._rng.integers(2**63)))
        for _ in range(len(plan.actions) * (PATIENCE if plan.wins else 1)):
            credit += CREDIT_PER_STEP
            if rng.random() < self._noise:
                action = rng.randrange(ACTIONS)
                if not ahead or ahead.popleft() != action:
                    ahead.clear()
                yield action
                continue
            if not ahead:
                recovery, tried = planner.search(env.hidden_state(), max(credit, 1), rng)
                ahead, credit = deque(recovery.actions), credit - tried
            yield ahead.popleft()

    def _deal(self, level: int) -> int:
        """A plan number that this level has not had.

        Numbers come in shuffled blocks: seeds then differ in their plans, yet share most of them.
        """
        if not self._unused[level]:
            size = self._kind.variants
            self._unused[level] = (self._dealt[level] + self._rng.permutation(size)).tolist()
            self._dealt[level] += size
        return self._unused[level].pop()

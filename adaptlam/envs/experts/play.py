"""An expert's episodes, as a stream of steps."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from random import Random

import numpy as np

from adaptlam.envs.experts import maze
from adaptlam.envs.experts.guides import Caveflyer, Climber, Dodgeball, Guide, Miner
from adaptlam.envs.experts.plans import Planner
from adaptlam.envs.factory import EnvFactory
from adaptlam.envs.procgen import ProcgenEnv, Settings
from adaptlam.envs.procgen.engine import ACTIONS
from adaptlam.envs.record import RecordedStep, Steps
from adaptlam.errors import InputError

GUIDES: dict[str, type[Guide]] = {
    "caveflyer": Caveflyer,
    "climber": Climber,
    "dodgeball": Dodgeball,
    "miner": Miner,
}
GAMES = ("maze", *GUIDES)
# Searching again after every random action would take hours. Instead an episode earns the right
# to try this many macros, at its start and with each step, which bounds the cost per transition.
FIRST_CREDIT = 200
CREDIT_PER_STEP = 4
# A slip can make a level unwinnable, and waiting for its time-out would fill the data with one
# scene. The expert gives up after this many times its plan's length.
PATIENCE = 5

Expert = Callable[[ProcgenEnv, int], Iterator[int]]
"""An environment just reset, and its level, to actions. Each is taken before the next is asked."""


def expert_steps(factory: EnvFactory, noise: float, seed: int) -> Steps:
    """Episodes on levels drawn at random from the environment's range."""
    settings = factory.procgen
    if settings is None or settings.game not in GAMES:
        raise InputError(
            f"There is no expert for {factory.registration.id}, only for "
            f"{', '.join(f'procgen:{game}' for game in GAMES)}. "
            "Give random, a run directory or a policy file."
        )
    rng = np.random.default_rng(seed)
    if settings.game == "maze":
        return _episodes(settings, lambda env, _: maze.walk(env.hidden_state(), noise, rng), rng)
    if settings.mode != "easy":
        raise InputError(
            f"The {settings.game} expert plays easy mode only. "
            "Leave out distribution_mode, or give another policy."
        )
    return _episodes(settings, Follower(GUIDES[settings.game], noise, rng).actions, rng)


def _episodes(settings: Settings, expert: Expert, rng: np.random.Generator) -> Steps:
    with ProcgenEnv(settings) as env:
        while True:
            frame, info = env.reset(seed=int(rng.integers(2**31)))
            actions = expert(env, info["level"])
            action = next(actions, None)
            while action is not None:
                following, reward, terminated, truncated, _ = env.step(action)
                # An expert that gives up truncates the episode, which still counts in the data.
                upcoming = None if terminated or truncated else next(actions, None)
                cut = upcoming is None and not terminated
                yield RecordedStep(frame, action, reward, following, terminated, cut)
                frame, action = following, upcoming


class Follower:
    """Follows plans, and finds a way on when noise has spoiled one."""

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

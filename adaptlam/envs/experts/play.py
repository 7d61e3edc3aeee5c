"""An expert's episodes, as a stream of steps."""

from collections.abc import Callable, Iterator

import numpy as np

from adaptlam.envs.experts import maze
from adaptlam.envs.experts.caveflyer import Caveflyer
from adaptlam.envs.experts.climber import Climber
from adaptlam.envs.experts.dodgeball import Dodgeball
from adaptlam.envs.experts.follower import Follower
from adaptlam.envs.experts.guide import Guide
from adaptlam.envs.experts.miner import Miner
from adaptlam.envs.factory import EnvFactory
from adaptlam.envs.procgen import ProcgenEnv, Settings
from adaptlam.envs.record import RecordedStep, Steps
from adaptlam.errors import InputError

GUIDES: dict[str, type[Guide]] = {
    "caveflyer": Caveflyer,
    "climber": Climber,
    "dodgeball": Dodgeball,
    "miner": Miner,
}
GAMES = ("maze", *GUIDES)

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

"""An expert's episodes, as a stream of steps."""

import numpy as np

from adaptlam.collect.experts import maze
from adaptlam.collect.record import Step, Steps
from adaptlam.envs.factory import EnvFactory
from adaptlam.envs.procgen import ProcgenEnv, Settings
from adaptlam.errors import InputError

GAMES = ("maze",)


def expert_steps(factory: EnvFactory, noise: float, seed: int) -> Steps:
    """Endless episodes on levels drawn at random from the environment's range."""
    settings = factory.procgen
    if settings is None or settings.game not in GAMES:
        raise InputError(
            f"There is no expert for {factory.registration.id}, only for "
            f"{', '.join(f'procgen:{game}' for game in GAMES)}. "
            "Give random, a run directory or a policy file."
        )
    return _episodes(settings, noise, np.random.default_rng(seed))


def _episodes(settings: Settings, noise: float, rng: np.random.Generator) -> Steps:
    with ProcgenEnv(settings) as env:
        while True:
            frame, _ = env.reset(seed=int(rng.integers(2**31)))
            for action in maze.walk(env.hidden_state(), noise, rng):
                following, reward, terminated, truncated, _ = env.step(action)
                yield Step(frame, action, reward, following, terminated, truncated)
                if terminated or truncated:
                    break
                frame = following

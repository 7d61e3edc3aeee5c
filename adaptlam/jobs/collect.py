"""The collect job."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from adaptlam.data import names
from adaptlam.data.io import Reading, load_as
from adaptlam.data.matching import with_stated_actions
from adaptlam.data.transitions import Transitions
from adaptlam.envs.controllers import UsersFunction
from adaptlam.envs.factory import EnvFactory, env_factory
from adaptlam.envs.record import behaviour_steps, keep, noisy_behaviour, random_behaviour
from adaptlam.errors import InputError
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.settings.data import ReadSettings

MAX_TRANSITIONS = 20_000_000


def collect(
    env: str,
    transitions: int,
    progress: Progress,
    *,
    env_args: dict[str, Any] | None = None,
    policy: str = "random",
    noise: float = 0.0,
    seed: int = 0,
    episode_cap: int = 1000,
    reading: ReadSettings | None = None,
) -> Transitions:
    if not 1 <= transitions <= MAX_TRANSITIONS:
        raise InputError(f"transitions cannot be {transitions}: ask for 1 to {MAX_TRANSITIONS:,}.")
    if not 0 <= noise <= 1:
        raise InputError(f"noise cannot be {noise}: give a value between 0 and 1.")
    if seed < 0 or episode_cap < 1:
        raise InputError("seed must be 0 or more, and episode_cap 1 or more.")
    factory = env_factory(env, env_args or {}, episode_cap)
    if policy == "random":
        steps = behaviour_steps(factory, random_behaviour(factory.adapter), seed)
    elif policy == "expert":
        from adaptlam.envs.experts.play import expert_steps

        steps = expert_steps(factory, noise, seed)
    elif _is_log(policy):
        from adaptlam.jobs.simulator import imitated

        if noise:
            raise InputError("An imitation of a log brings its own noise. Leave out --noise.")
        reading = reading or ReadSettings()
        logs = with_stated_actions(load_as("log", policy, Reading(reading)), [], reading)
        with progress.stage(f"Collecting {transitions:,} transitions", 1):
            return imitated(factory, logs, transitions, seed)
    else:
        controller = (
            _Saved(policy, factory) if _exists(policy) else UsersFunction(policy, factory.adapter)
        )
        behaviour = noisy_behaviour(controller, factory.adapter, noise)
        steps = behaviour_steps(factory, behaviour, seed, controller.reset)
    if factory.capped:
        progress.note(f"{env} has no time limit, so episodes end after {episode_cap:,} steps.")
    with progress.stage(f"Collecting {transitions:,} transitions", transitions) as advance:
        return keep(factory, steps, transitions, lambda: advance(1))


def _exists(path: str) -> bool:
    return os.path.lexists(Path(path).expanduser())


def _is_log(policy: str) -> bool:
    """Whatever is neither a run, nor a policy's file, nor a function."""
    path = Path(policy).expanduser()
    if not _exists(policy):
        return any(letter in policy for letter in "*?[")
    return path.suffix != ".safetensors" and not (path / rundir.MANIFEST).exists()


class _Saved:
    """A stored policy, on the environment's columns."""

    def __init__(self, path: str, factory: EnvFactory) -> None:
        from adaptlam.jobs.policies import load_policy
        from adaptlam.training.policies.policy import layout_of

        self._policy = load_policy(path)
        factory.adapter.check_fits(layout_of(self._policy), "the policy")
        self._places = names.order(
            factory.adapter.observation_names, self._policy.observation_names
        )
        self.reset = self._policy.reset

    def __call__(self, seen: np.ndarray) -> Any:
        return self._policy.act(seen[self._places] if self._places else seen)

"""A checked recipe for an environment, which can travel to another process."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from adaptlam.data.checks import MAX_CATEGORIES
from adaptlam.envs import foreign, physics
from adaptlam.envs.imports import users_module
from adaptlam.envs.procgen import ProcgenEnv, Settings
from adaptlam.envs.procgen.settings import parse
from adaptlam.envs.spaces import Adapter
from adaptlam.errors import InputError

# Settings that wrap any environment, whatever its constructor takes.
_WRAPPED = ("max_episode_steps", "action_bins")


@dataclass(frozen=True)
class EnvFactory:
    # The registry's entry, not the id: a worker has not run the user's gym.register.
    registration: EnvSpec
    arguments: dict[str, Any]
    attributes: dict[str, Any]
    adapter: Adapter
    capped: bool
    """The environment has no time limit of its own, so episodes end at the cap."""
    procgen: Settings | None = None

    def __call__(self) -> gym.Env:
        return _build(self.registration, self.arguments, self.attributes)

    def time_limit(self) -> int | None:
        """The most steps in an episode, where Gymnasium enforces one."""
        return self.arguments.get("max_episode_steps") or self.registration.max_episode_steps


def _build(registration: EnvSpec, arguments: dict[str, Any], attributes: dict[str, Any]) -> gym.Env:
    own = {key: value for key, value in arguments.items() if key != "action_bins"}
    env = gym.make(registration, disable_env_checker=True, **own)
    physics.set_attributes(env, attributes)
    if (bins := arguments.get("action_bins")) is None:
        return env
    if not isinstance(env.action_space, gym.spaces.Box) or not isinstance(bins, int) or bins < 2:
        raise InputError("action_bins needs continuous actions and a whole number of 2 or more.")
    if bins**env.action_space.low.size > MAX_CATEGORIES:
        raise InputError(f"action_bins gives over {MAX_CATEGORIES:,} actions. Use fewer.")
    return gym.wrappers.DiscretizeAction(env, bins)


def env_factory(
    env_id: str, settings: dict[str, Any], episode_cap: int, make: Callable[[], Any] | None = None
) -> EnvFactory:
    """Sort `settings` into constructor arguments and attributes, and try the environment once.

    With the user's own function `make`, the id is only what messages call it.
    """
    settings = _with_absolute_paths(settings)
    try:
        if env_id.startswith(foreign.LEGACY) and not make:
            make = partial(foreign.legacy, env_id.removeprefix(foreign.LEGACY))
        if make:
            return _try_out(foreign.registration(make), settings, episode_cap)
        if env_id.startswith(foreign.PYTHON):
            raise InputError("It is a Python function. Pass that as env=, or name an id.")
        if env_id.startswith("procgen:"):
            return _procgen(env_id, settings)
        return _try_out(_registration(env_id), settings, episode_cap)
    except InputError as error:
        raise InputError(f"Environment {env_id}: {error}") from None
    except Exception as error:
        # Environments are other people's code and refuse in many ways.
        remedy = " Check the values of its arguments." if settings else ""
        raise InputError(f"Environment {env_id} does not run: {error}{remedy}") from None


def _with_absolute_paths(value: Any) -> Any:
    """A cluster's workers have another working directory. A bare word is not taken for a path."""
    if isinstance(value, dict):
        return {key: _with_absolute_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_absolute_paths, value))
    # Not pathlib, which drops a last slash and raises on long text.
    if isinstance(value, str) and "/" in value and os.path.exists(value):  # noqa: PTH110
        return os.path.join(Path.cwd(), value)  # noqa: PTH118
    return value


def _procgen(env_id: str, arguments: dict[str, Any]) -> EnvFactory:
    # Not tried out: the first episode in a process loads every game's images, which takes seconds.
    settings = parse(env_id.removeprefix("procgen:"), arguments)
    registration = EnvSpec(env_id, f"{ProcgenEnv.__module__}:{ProcgenEnv.__name__}")
    adapter = Adapter(ProcgenEnv(settings))
    return EnvFactory(registration, {"settings": settings}, {}, adapter, False, settings)


def _registration(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module and callable(make := getattr(users_module(module), name, None)):
        if isinstance(make, type) and issubclass(make, gym.Env):
            return EnvSpec("Python-v0", cast(Any, make))
        return foreign.registration(make)
    try:
        return gym.spec(name)
    except gym.error.Error as error:
        raise InputError(
            f"It is unknown. {error} Give a registered id with its version, such as Pendulum-v1, "
            "module:Id for one that a module registers, or module:Class."
        ) from None


def _try_out(registration: EnvSpec, settings: dict[str, Any], episode_cap: int) -> EnvFactory:
    entry = registration.entry_point
    creator: Any = load_env_creator(entry) if isinstance(entry, str) else entry
    parameters = inspect.signature(creator).parameters
    arguments = {k: v for k, v in settings.items() if k in parameters or k in _WRAPPED}
    attributes = {k: v for k, v in settings.items() if k not in arguments}
    if attributes and any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        with _build(registration, arguments, {}) as env:
            for key in list(attributes):
                if not physics.has_attribute(env, key):
                    arguments[key] = attributes.pop(key)

    limit = arguments.get("max_episode_steps", registration.max_episode_steps)
    if capped := limit in (None, -1):
        arguments["max_episode_steps"] = episode_cap
    with _build(registration, arguments, attributes) as env:
        adapter = Adapter(env)
        env.reset(seed=0)
        env.action_space.seed(0)
        env.step(env.action_space.sample())
    return EnvFactory(registration, arguments, attributes, adapter, capped)

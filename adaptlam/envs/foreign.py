"""Environments from outside Gymnasium's registry: a user's function, and the legacy gym."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from adaptlam.errors import InputError

PYTHON, LEGACY = "python:", "gym:"


def label(make: Any) -> str:
    """What a run calls a function that makes its environment."""
    if not callable(make):
        raise InputError(
            f"env is a {type(make).__name__}. Give an id, or a function that makes a new "
            "environment each time, such as lambda: gymnasium.make('Pendulum-v1')."
        )
    function = getattr(make, "func", make)
    return PYTHON + getattr(function, "__name__", type(function).__name__)


def registration(make: Callable[[], Any]) -> EnvSpec:
    first, second = make(), make()
    if first is second:
        raise InputError("It returns one environment every time. Make a new one in each call.")
    if not all(hasattr(first, name) for name in ("reset", "step", "action_space")):
        raise InputError(f"It returns a {type(first).__name__}. Return an environment.")
    limit, layer = None, first
    while layer is not None and limit is None:
        limit, layer = vars(layer).get("_max_episode_steps"), vars(layer).get("env")
    for env in (first, second):
        _adapted(env).close()
    return EnvSpec("Python-v0", _Maker(make), max_episode_steps=limit)


def legacy(name: str) -> Any:
    """From the registry of the gym package."""
    try:
        old = import_module("gym")
    except ImportError:
        raise InputError("It needs the legacy gym. Install that, or drop 'gym:'.") from None
    # Its checker, from 0.24 on, fails with NumPy 2.
    checked = "disable_env_checker" in old.make.__code__.co_varnames
    return old.make(name, **({"disable_env_checker": True} if checked else {}))


@dataclass(frozen=True)
class _Maker:
    make: Callable[..., Any]

    def __call__(self, **arguments: Any) -> gym.Env:
        return _adapted(self.make(**arguments))

    def __deepcopy__(self, memo: object) -> "_Maker":
        """Gymnasium copies a registration, and what a function is bound to may not allow that."""
        return self


def _adapted(env: Any) -> gym.Env:
    return env if isinstance(env, gym.Env) else Legacy(env)


class Legacy(gym.Env):
    """A gym environment from before or after 0.26, which changed `reset` and `step`."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = _space(env.observation_space)
        self.action_space = _space(env.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        try:
            found = self.env.reset(seed=seed)
        except TypeError:
            if hasattr(self.env, "seed"):
                self.env.seed(seed)
            return self.env.reset(), {}
        with_info = isinstance(found, tuple) and len(found) == 2 and isinstance(found[1], dict)
        return found if with_info else (found, {})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        found = self.env.step(action)
        if len(found) == 5:
            return found
        observation, reward, done, info = found
        timeout = bool(info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not timeout, timeout, info

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def _space(old: Any) -> gym.Space:
    if isinstance(old, gym.Space):
        return old
    match type(old).__name__:
        case "Box":
            return spaces.Box(old.low, old.high, old.shape, np.dtype(old.dtype).type)
        case "Discrete":
            return spaces.Discrete(old.n, start=getattr(old, "start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(old.nvec)
        case "MultiBinary":
            return spaces.MultiBinary(old.n)
        case "Tuple":
            return spaces.Tuple(map(_space, old.spaces))
        case "Dict":
            return spaces.Dict({key: _space(part) for key, part in old.spaces.items()})
    raise InputError(f"It has the space {old}. Wrap it to use Box or Discrete spaces.")

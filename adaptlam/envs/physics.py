"""Changing an environment's physics through its attributes."""

from typing import Any

import gymnasium as gym
import numpy as np

from adaptlam.envs.foreign import Legacy
from adaptlam.errors import InputError, suggestion


def _innermost(env: gym.Env) -> Any:
    inner = env.unwrapped
    return getattr(inner.env, "unwrapped", inner.env) if isinstance(inner, Legacy) else inner


def _owner(env: gym.Env, path: str) -> tuple[Any, str]:
    """The object that holds a dotted attribute such as model.opt.gravity, and its last name."""
    *parents, name = path.split(".")
    owner: Any = _innermost(env)
    for parent in parents:
        owner = getattr(owner, parent, None)
    return owner, name


def has_attribute(env: gym.Env, path: str) -> bool:
    return hasattr(*_owner(env, path)) and not any(p.startswith("_") for p in path.split("."))


def set_attributes(env: gym.Env, values: dict[str, Any]) -> None:
    for path, value in values.items():
        owner, name = _owner(env, path)
        if not has_attribute(env, path):
            known = [n for n, v in vars(_innermost(env)).items() if _is_number(v) and n[0] != "_"]
            remedy = suggestion(name, known) or f" Its numeric attributes: {', '.join(known)}."
            raise InputError(f"It has no argument or attribute '{path}'.{remedy}")
        current = getattr(owner, name)
        if callable(current) or (_is_number(current) and not _is_number(value)):
            raise InputError(f"'{path}' is {current!r} and cannot be set to {value!r}.")
        if isinstance(current, np.ndarray):
            # Simulators such as MuJoCo read the array's own memory.
            current[...] = value
        else:
            setattr(owner, name, value)
    _refresh_derived(_innermost(env), values)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


def _refresh_derived(env: Any, changed: dict[str, Any]) -> None:
    """CartPole steps with two products that it computes once, in its constructor."""
    if hasattr(env, "polemass_length"):
        if "total_mass" not in changed:
            env.total_mass = env.masspole + env.masscart
        if "polemass_length" not in changed:
            env.polemass_length = env.masspole * env.length

"""Changing an environment's physics through its attributes."""

import reprlib
from collections.abc import Iterable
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
    _assign(env, values)
    _refresh_derived(env, values)
    # A derived value that the user has set stays as they set it.
    _assign(env, values)


def _assign(env: gym.Env, values: dict[str, Any]) -> None:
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
            current[...] = _like(current, path, value)
        else:
            setattr(owner, name, value)


def _like(current: np.ndarray, path: str, value: Any) -> np.ndarray:
    """NumPy would repeat a number or a row over the whole array, and cut fractions off."""
    try:
        given = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        given = None
    if given is None or (given.shape != current.shape and not given.size == current.size == 1):
        raise InputError(
            f"'{path}' is an array of shape {current.shape} and cannot be set to "
            f"{reprlib.repr(value)}. Give every entry; it is now {reprlib.repr(current.tolist())}."
        )
    whole = current.dtype.kind != "f"
    if np.isnan(given).any() or (whole and (given.round() != given).any()):
        kind = "whole numbers" if whole else "numbers"
        raise InputError(f"'{path}' holds {kind} and cannot be set to {reprlib.repr(value)}.")
    return given.reshape(current.shape)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


def _refresh_derived(env: gym.Env, changed: dict[str, Any]) -> None:
    """Compute again what the simulator derives once, when it is built."""
    inner = _innermost(env)
    if hasattr(inner, "polemass_length"):
        inner.total_mass = inner.masspole + inner.masscart
        inner.polemass_length = inner.masspole * inner.length
    for model in _mujoco_models(env, changed):
        import mujoco

        # With data of its own, since this moves the robot to its reference pose.
        mujoco.mj_setConst(model, mujoco.MjData(model))


def _mujoco_models(env: gym.Env, paths: Iterable[str]) -> list[Any]:
    """Those that the paths lead through. The test is by name, as MuJoCo may not be installed."""
    found = {}
    for path in paths:
        owner = _innermost(env)
        for parent in path.split(".")[:-1]:
            owner = getattr(owner, parent)
            if type(owner).__name__ == "MjModel" and type(owner).__module__.startswith("mujoco."):
                found[id(owner)] = owner
    return list(found.values())

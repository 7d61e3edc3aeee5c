"""The user's own controller, named as `module:function` or `module:Class`."""

from typing import Any

import numpy as np

from adaptlam.envs.imports import users_module
from adaptlam.envs.spaces import Adapter
from adaptlam.errors import InputError


class UsersFunction:
    """From one observation to one action. A class is built anew for each episode."""

    def __init__(self, name: str, adapter: Adapter) -> None:
        module, _, attribute = name.rpartition(":")
        if not module:
            raise InputError(
                f"There is no policy at '{name}'. Give random, a run directory, a policy file, a "
                "log to imitate, or module:function; five Procgen games also have expert."
            )
        self._given: Any = getattr(users_module(module), attribute, None)
        if not callable(self._given):
            raise InputError(f"{module} has no function or class '{attribute}'. Check its name.")
        self._name, self._adapter, self._batched = name, adapter, False

    def reset(self) -> None:
        self._function = self._given() if isinstance(self._given, type) else self._given
        if callable(reset := getattr(self._function, "reset", None)):
            reset()

    def __call__(self, seen: np.ndarray) -> np.ndarray:
        adapter = self._adapter
        try:
            action = np.asarray(self._action(seen), np.float64).ravel()
        except Exception as error:
            raise InputError(f"{self._name} failed with {error!r}. Mend it.") from None
        if adapter.discrete and len(action) == 1 and action[0] in range(adapter.action_size):
            return action[0].astype(np.int64)
        if adapter.discrete or len(action) != adapter.action_size or not np.isfinite(action).all():
            kind = "one whole number below" if adapter.discrete else "finite numbers, as many as"
            raise InputError(
                f"{self._name} gave {action[:8].tolist()}. Return {kind} {adapter.action_size}."
            )
        return action

    def _action(self, seen: np.ndarray) -> Any:
        """A function that was written for `assess` indexes a batch, so it is given one."""
        if not self._batched:
            try:
                return self._function(seen.copy())
            except IndexError:
                self._batched = True
        return self._function(seen[None].copy())

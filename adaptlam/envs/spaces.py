"""Translating between an environment's spaces and the forms that datasets hold."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from adaptlam.data import names, observations
from adaptlam.data.pair import Layout, Pair, action_titles
from adaptlam.data.transitions import Transitions, kind_of
from adaptlam.errors import InputError

# A logger may store an action before it is clipped. That seldom lies a whole range outside.
FAR_BEYOND, MAX_BEYOND = 1.0, 0.25


class Adapter:
    def __init__(self, env: gym.Env) -> None:
        if not isinstance(env.action_space, spaces.Discrete | spaces.Box):
            raise InputError(
                f"Its actions are {env.action_space}. Wrap it to take Discrete or Box actions."
            )
        self._seen, self._done = env.observation_space, env.action_space
        self._choices = dict(_choices(self._seen, ""))
        self.observation_names: names.Names = ()
        if not isinstance(self._seen, spaces.Box | spaces.Discrete):
            self.observation_names = self._flattened([self._seen.sample()])[1]
        elif env.has_wrapper_attr("observation_names"):
            self.observation_names = tuple(env.get_wrapper_attr("observation_names"))
        self.observation_shape = self.observations([self._seen.sample()]).shape[1:]
        self.discrete = isinstance(self._done, spaces.Discrete)
        self.action_bounds: np.ndarray | None = None
        if isinstance(self._done, spaces.Discrete):
            self.action_size = int(self._done.n)
        else:
            self.action_size = int(np.prod(self._done.shape))
            if self._done.is_bounded():
                self.action_bounds = np.stack([self._done.low, self._done.high]).reshape(2, -1)
                self.action_bounds = self.action_bounds.astype(np.float32)

    @property
    def layout(self) -> Layout:
        return Layout(
            kind_of(self.observation_shape),
            self.observation_shape,
            "discrete" if self.discrete else "continuous",
            self.action_size,
            int(self._seen.n) if isinstance(self._seen, spaces.Discrete) else 0,
        )

    def observations(self, raw: list[Any]) -> np.ndarray:
        """A batch of the environment's observations, as a dataset would hold them."""
        if isinstance(self._seen, spaces.Discrete):
            return np.array(raw, dtype=np.int64) - self._seen.start
        if not isinstance(self._seen, spaces.Box):
            return self._flattened(raw)[0]
        batch = np.array(raw, dtype=self._seen.dtype)
        return observations.canonical("observation", batch[:, None] if batch.ndim == 1 else batch)

    def _flattened(self, raw: list[Any]) -> tuple[np.ndarray, names.Names]:
        rows = [dict(names.leaves(one)) for one in raw]
        parts = {path: np.array([row[path] for row in rows]) for path in rows[0]}
        return names.flatten(parts, self._choices)

    def clip(self, actions: np.ndarray) -> np.ndarray:
        """Dataset actions `[..., A]` held within the environment's range."""
        if isinstance(self._done, spaces.Discrete):
            return actions
        return actions.clip(self._done.low.reshape(-1), self._done.high.reshape(-1))

    def action(self, action: np.ndarray) -> Any:
        """One dataset action, as the environment takes it."""
        if isinstance(self._done, spaces.Discrete):
            return int(action) + int(self._done.start)
        return action.reshape(self._done.shape).astype(self._done.dtype)

    def random_action(self, rng: np.random.Generator) -> np.ndarray:
        if self.discrete:
            return np.asarray(rng.integers(self.action_size))
        if self.action_bounds is None:
            return self.clip(rng.standard_normal(self.action_size)).astype(np.float32)
        return rng.uniform(*self.action_bounds).astype(np.float32)

    def check_fits(self, layout: Layout, what: str) -> None:
        """Refuse a policy or data, called `what`, that was made for other spaces."""
        if layout.observation_shape != self.observation_shape:
            ours, theirs = self.observation_shape, layout.observation_shape
            fault = f"has observations of shape {ours} but {what} has {theirs}"
        elif layout.discrete != self.discrete:
            fault = (
                f"has {'discrete' if self.discrete else 'continuous'} actions but {what} has "
                f"{layout.action_kind} ones (--action-kind sets how data is read)"
            )
        elif layout.action_size > self.action_size or (
            not self.discrete and layout.action_size < self.action_size
        ):
            fault = f"has {self.action_size} actions but {what} has {layout.action_size}"
        else:
            return
        raise InputError(f"The environment {fault}. Name the matching environment.")

    def check_actions(self, data: Transitions) -> None:
        """Refuse data whose actions are on another scale than the environment takes."""
        if self.action_bounds is None:
            return
        low, high = self.action_bounds
        beyond = np.maximum(low - data.actions, data.actions - high) > FAR_BEYOND * (high - low)
        if (shares := beyond.mean(axis=0))[j := int(shares.argmax())] > MAX_BEYOND:
            own = data.actions[:, j]
            raise InputError(
                f"In {data.name}, {action_titles(Pair(data, data).layout)[j]} runs from "
                f"{own.min():g} to {own.max():g}, far outside the range of {low[j]:g} to "
                f"{high[j]:g} that the environment takes for that action. Give both in the same "
                "units."
            )


def _choices(space: gym.Space, path: str) -> Iterator[tuple[str, range]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _choices(part, f"{path}.{key}" if path else str(key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        yield from names.choices(path, space.start, sizes).items()
    elif not isinstance(space, spaces.Box | spaces.MultiBinary):
        raise InputError(f"Its observations hold {space}. Wrap it to give numbers only.")

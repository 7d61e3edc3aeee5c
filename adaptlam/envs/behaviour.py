"""The policies that act while a dataset is recorded."""

from collections.abc import Callable

import numpy as np

from adaptlam.envs.spaces import Adapter

Behaviour = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""One observation to one action, both in the form that datasets hold."""


def random_behaviour(adapter: Adapter) -> Behaviour:
    return lambda observation, rng: adapter.random_action(rng)


def noisy_behaviour(
    act: Callable[[np.ndarray], np.ndarray | int], adapter: Adapter, noise: float
) -> Behaviour:
    """`act` with exploration.

    A discrete action is replaced by a random one with probability `noise`. A continuous action
    gets Gaussian noise with a standard deviation of `noise` times half its range.
    """
    bounds = adapter.action_bounds
    spread = noise * (1.0 if bounds is None else (bounds[1] - bounds[0]) / 2)

    def behave(observation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        action = np.asarray(act(observation))
        if adapter.discrete:
            return adapter.random_action(rng) if rng.random() < noise else action
        return adapter.clip(action + spread * rng.standard_normal(action.shape)).astype(np.float32)

    return behave

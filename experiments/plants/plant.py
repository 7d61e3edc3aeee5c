"""A plant, and running many episodes of it at once."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

Controller = Callable[[np.ndarray], np.ndarray]
"""Observations `[n, D]` to actions: integers `[n]`, or floats `[n, A]`."""


class Step(NamedTuple):
    state: np.ndarray
    reward: np.ndarray
    cost: np.ndarray
    terminated: np.ndarray


class Plant(Protocol):
    """The first axis of every array is the episode.

    How many random numbers a method draws must not depend on the state or the action. Then
    controllers that are run with one seed meet the same disturbances, and their returns are paired.
    """

    @property
    def action_space(self) -> spaces.Box | spaces.Discrete: ...

    @property
    def horizon(self) -> int: ...

    def start(self, n: int, rng: np.random.Generator) -> np.ndarray: ...

    def observe(self, state: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...

    def step(self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> Step: ...


class Episodes(NamedTuple):
    """Arrays `[n, T, ...]`, with T + 1 observations. Only the steps marked `running` happened."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    costs: np.ndarray
    terminated: np.ndarray
    running: np.ndarray

    def rows(self) -> dict[str, np.ndarray]:
        """One row for each step that happened, in the layout that `adaptlam.load` reads."""
        last = np.arange(self.running.shape[1]) == self.running.shape[1] - 1
        arrays = {
            "observations": self.observations[:, :-1],
            "next_observations": self.observations[:, 1:],
            "actions": self.actions,
            "rewards": self.rewards,
            "costs": self.costs,
            "terminals": self.terminated,
            "timeouts": last & ~self.terminated,
        }
        return {name: array[self.running] for name, array in arrays.items()}


class Outcomes(NamedTuple):
    """Each episode's undiscounted sums `[n]`."""

    returns: np.ndarray
    costs: np.ndarray


def admissible(plant: Plant, actions: np.ndarray, n: int) -> np.ndarray:
    """Continuous actions saturate at their bounds, and a discrete one must exist."""
    space = plant.action_space
    if isinstance(space, spaces.Box):
        return np.reshape(actions, (n, *space.shape)).clip(space.low, space.high).astype(np.float32)
    if not np.isin(actions, np.arange(space.n)).all():
        raise ValueError(f"Actions must be whole numbers from 0 to {space.n - 1}.")
    return np.reshape(actions, n).astype(np.int64)


def simulate(plant: Plant, controller: Controller, n: int, seed: int) -> Episodes:
    """The controller always gets n rows. An episode that has ended stays in its last state."""
    rng = np.random.default_rng(seed)
    state, running = plant.start(n, rng), np.ones(n, dtype=bool)
    seen, steps = [plant.observe(state, rng).astype(np.float32)], []
    for _ in range(plant.horizon):
        action = admissible(plant, controller(seen[-1].copy()), n)
        moved, reward, cost, ended = plant.step(state, action, rng)
        steps.append((action, reward * running, cost * running, ended & running, running))
        state, running = np.where(running[:, None], moved, state), running & ~ended
        seen.append(plant.observe(state, rng).astype(np.float32))
    return Episodes(*(np.stack(part, axis=1) for part in (seen, *zip(*steps, strict=True))))


def outcomes(plant: Plant, controller: Controller, n: int, seed: int) -> Outcomes:
    episodes = simulate(plant, controller, n, seed)
    return Outcomes(episodes.rewards.sum(axis=1), episodes.costs.sum(axis=1))


def noisy(plant: Plant, controller: Controller, noise: float, seed: int) -> Controller:
    """`noise` is the chance of a random discrete action, or a deviation in half ranges."""
    rng, space = np.random.default_rng([seed, 1]), plant.action_space

    def act(observations: np.ndarray) -> np.ndarray:
        n = len(observations)
        actions = admissible(plant, controller(observations), n)
        if isinstance(space, spaces.Discrete):
            return np.where(rng.random(n) < noise, rng.integers(space.n, size=n), actions)
        return actions + rng.normal(0, noise, actions.shape) * (space.high - space.low) / 2

    return act


def random_actions(plant: Plant, seed: int) -> Controller:
    rng, space = np.random.default_rng([seed, 1]), plant.action_space
    if isinstance(space, spaces.Discrete):
        return lambda seen: rng.integers(space.n, size=len(seen))
    return lambda seen: rng.uniform(space.low, space.high, (len(seen), *space.shape))


def nearest(levels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The discrete action whose level is closest to each wanted value."""
    return np.abs(wanted[:, None] - levels).argmin(axis=1)

"""A heated vessel with every trap built in, and switched off unless a kind of log asks for it.

`x` is the temperature's distance from its set point, in units of 5 K. Valves run from 0 to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

SET_POINT, KELVIN_PER_UNIT = 70.0, 5.0


class View(NamedTuple):
    """What a controller can see, for n episodes. Only `x` and `wall` are logged."""

    x: np.ndarray
    wall: np.ndarray
    load: np.ndarray
    integral: np.ndarray
    change: np.ndarray
    rng: np.random.Generator


Controller = Callable[[View], np.ndarray]
"""To valve positions `[n]` or `[n, A]`."""


@dataclass(frozen=True)
class Process:
    decay: float
    gains: tuple[float, ...]
    noise: float
    steps: int
    start: float = 1.5
    """Episodes start within this of the set point."""
    load: float = 0
    persistence: float = 0.9
    """Of the load, from one step to the next."""
    sensor: float = 0
    late: float = 0
    """The share of a valve's move that arrives one step late."""
    element: float = 0
    """If not 0, the second column is a heating element, which closes this share of its gap to
    the valve in a step. Below 1, heat reaches the contents only through it."""
    fold_at: float = np.inf
    """Further than this from the middle, a valve's effect turns back."""
    runaway_at: float = np.inf
    """Above this, the contents heat themselves."""
    gain_spread: float = 0
    """Between episodes."""
    trips: tuple[float, float] = (-np.inf, np.inf)
    trip_penalty: float = 0
    flawed: float = 0
    """The share of episodes that fail part-way, whatever is done."""
    pays_for_heat: bool = False
    """The reward is a yield that rises with the temperature, and not a tracking error."""
    fuel: float = 0
    wear: float = 0
    """The price of a squared move."""
    levels: int = 0
    """If not 0, the valve has this many positions, and the action is the number of one."""
    stuck_level: int = -1
    """This position does the opposite of what it should."""

    def run(self, controller: Controller, episodes: int, seed: int) -> dict[str, np.ndarray]:
        """Arrays `[n, T, ...]`. Controllers that are run with one seed meet the same luck."""
        rng, own = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
        x = rng.uniform(-self.start, self.start, episodes)
        wall, load = x + 0.3 * rng.normal(size=episodes), self.load * rng.normal(size=episodes)
        wall *= 0.1 if self.element else 1
        gains = np.outer(1 + self.gain_spread * rng.normal(size=episodes), self.gains)
        fails_at = rng.integers(self.steps // 4, self.steps // 2, episodes)
        fails_at[rng.random(episodes) >= self.flawed] = -1
        read = before = x + self.sensor * rng.normal(size=episodes)
        last, integral = np.zeros(gains.shape), np.zeros(episodes)
        running, rows = np.ones(episodes, bool), []
        for step in range(self.steps):
            integral, seen = integral + read, _observations(read, wall)
            wanted = controller(View(read, wall, load, integral, read - before, own))
            action, push = self._actuate(np.reshape(wanted, (episodes, -1)).clip(0, 1))
            heat = (gains * (push + self.late * (last - push))).sum(axis=1)
            if 0 < self.element < 1:
                heat = gains[:, 0] * wall / 2
            heat += (x - self.runaway_at).clip(0, 2)
            pull = self.element * (2 * push[:, 0] - wall) if self.element else 0.25 * (x - wall)
            wall = wall + pull + 0.02 * rng.normal(size=episodes)
            x = (self.decay * x + heat - load + self.noise * rng.normal(size=episodes)).clip(-9, 9)
            fresh = self.load * np.sqrt(1 - self.persistence**2) * rng.normal(size=episodes)
            load = self.persistence * load + fresh
            before, read = read, x + self.sensor * rng.normal(size=episodes)
            ended = (x < self.trips[0]) | (x > self.trips[1]) | (step == fails_at)
            reward = 1 + 0.3 * np.minimum(x, 7 - x) if self.pays_for_heat else -np.abs(x)
            reward -= self.fuel * (push + 0.5).sum(axis=1) + self.trip_penalty * ended
            reward -= self.wear * np.square(push - last).sum(axis=1)
            rows.append((seen, action, reward, _observations(read, wall), ended, running))
            last, running = push, running & ~ended
        names = "observations", "actions", "rewards", "next_observations", "terminals", "running"
        return dict(zip(names, (np.stack(p, 1) for p in zip(*rows, strict=True)), strict=True))

    def _actuate(self, valves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The action as it is logged, and the valves' effect `[n, A]`."""
        if self.levels:
            level = np.round(valves * (self.levels - 1)).astype(int)
            sign = np.where(level == self.stuck_level, -1, 1)
            return level[:, 0], sign * (level / (self.levels - 1) - 0.5)
        push = valves - 0.5
        return valves, push - 2.5 * (push - push.clip(-self.fold_at, self.fold_at))

    def returns(self, controller: Controller, episodes: int = 2000) -> np.ndarray:
        found = self.run(controller, episodes, seed=10**6)
        return (found["rewards"] * found["running"]).sum(axis=1)


def _observations(x: np.ndarray, wall: np.ndarray) -> np.ndarray:
    return (SET_POINT + KELVIN_PER_UNIT * np.column_stack([x, wall])).astype(np.float32)


def rows(episodes: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The steps that happened, as `adaptlam.load` takes them."""
    running = episodes["running"]
    last = running & ~np.pad(running[:, 1:], ((0, 0), (0, 1)))
    found = episodes | {"timeouts": last & ~episodes["terminals"]}
    return {name: array[running] for name, array in found.items() if name != "running"}


def as_policy(controller: Controller, levels: int = 0) -> Callable[[np.ndarray], np.ndarray]:
    """A controller that needs only what is logged, as a function of a batch of observations."""

    def act(seen: np.ndarray) -> np.ndarray:
        (x, wall), hidden = ((seen - SET_POINT) / KELVIN_PER_UNIT).T, np.zeros(len(seen))
        view = View(x, wall, hidden, hidden, hidden, np.random.default_rng(0))
        valves = np.reshape(controller(view), (len(seen), -1)).clip(0, 1)
        return np.round(valves[:, 0] * (levels - 1)) if levels else valves

    return act


def as_controller(policy: Callable[[np.ndarray], np.ndarray], levels: int = 0) -> Controller:
    return lambda view: policy(_observations(view.x, view.wall)) / max(levels - 1, 1)

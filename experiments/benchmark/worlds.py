"""Small environments, each with one argument that sets how far it is from its target form."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


def _box(size: int, bound: float) -> spaces.Box:
    return spaces.Box(-bound, bound, (size,), np.float32)


def _turn(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


class _World(gym.Env):
    state: np.ndarray

    def start(self) -> np.ndarray:
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.start()
        return self.state.astype(np.float32), {}

    def arrive(self, state: np.ndarray, reward: float, ended: bool = False) -> Step:
        self.state = state
        return state.astype(np.float32), reward, ended, False, {}


class Boat(_World):
    """Steer on one of eight headings past a reef to a harbour. `current` sets the boat north."""

    observation_space, action_space = _box(2, 1), spaces.Discrete(8)
    HARBOUR, REEF = (0.7, 0.0), (0.0, 0.15)

    def __init__(self, current: float = 0.0, anywhere: bool = False) -> None:
        self.current, self.anywhere = current, anywhere

    def start(self) -> np.ndarray:
        return self.np_random.uniform((-1, -1), (1 if self.anywhere else -0.5, 1))

    def step(self, action: int) -> Step:
        heading = np.array([math.cos(action * math.pi / 4), math.sin(action * math.pi / 4)])
        move = heading + np.array([0, self.current]) + self.np_random.normal(0, 0.25, 2)
        place = (self.state + 0.12 * move).clip(-1, 1)
        away, aground = math.dist(place, self.HARBOUR), math.dist(place, self.REEF) < 0.35
        return self.arrive(place, -0.5 - away - 4 * aground, away < 0.15)


class Shop(_World):
    """Order 0 to 7 items, which come a day later. Demand is Poisson, with a weekly swing."""

    observation_space, action_space = _box(4, 20), spaces.Discrete(8)

    def __init__(self, demand: float = 2.5) -> None:
        self.demand = demand

    def start(self) -> np.ndarray:
        stock, coming, self.day = self.np_random.integers((10, 8, 7))
        return self._seen(stock, coming)

    def _seen(self, stock: float, coming: float) -> np.ndarray:
        phase = 2 * math.pi * self.day / 7
        return np.array([stock, coming, math.sin(phase), math.cos(phase)])

    def step(self, action: int) -> Step:
        stock, coming, swing, _ = self.state
        sold = min(stock, self.np_random.poisson(self.demand * (1 + 0.6 * swing)))
        self.day += 1
        profit = 3 * sold - action - 0.5 * (stock - sold)
        return self.arrive(self._seen(min(stock - sold + coming, 15), action), float(profit))


class Puck(_World):
    """Push a sliding puck to the origin. The thrust is misaligned by `turn` degrees."""

    observation_space, action_space = _box(4, 2), _box(2, 1)

    def __init__(self, turn: float = 0.0) -> None:
        self.turn = _turn(turn)

    def start(self) -> np.ndarray:
        return self.np_random.uniform(-1, 1, 4)

    def step(self, action: np.ndarray) -> Step:
        speed = 0.8 * self.state[2:] + 0.4 * self.turn @ action + self.np_random.normal(0, 0.05, 2)
        place = (self.state[:2] + 0.2 * speed).clip(-2, 2)
        return self.arrive(np.concatenate([place, speed]), -math.hypot(*place))


class Oven(_World):
    """Hold three linked zones at their set point with one heater. `leak` cools them all."""

    observation_space, action_space = _box(3, 4), _box(1, 1)
    FLOW = np.array([[0.7, 0.2, 0.0], [0.2, 0.6, 0.15], [0.0, 0.2, 0.75]])

    def __init__(self, leak: float = 0.0) -> None:
        self.leak = leak

    def start(self) -> np.ndarray:
        return self.np_random.uniform(-1.5, 1.5, 3)

    def step(self, action: np.ndarray) -> Step:
        heat = self.FLOW @ self.state - self.leak + self.np_random.normal(0, 0.1, 3)
        heat[0] += action[0]
        return self.arrive(heat.clip(-4, 4), -float(np.abs(heat[1:]).sum()))


for _world in (Boat, Shop, Puck, Oven):
    gym.register(f"{_world.__name__}-v0", f"{__name__}:{_world.__name__}", max_episode_steps=40)

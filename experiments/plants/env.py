"""The plants as Gymnasium environments, such as `experiments.plants.env:Tanks-v0`."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from experiments.plants import FAMILIES
from experiments.plants.plant import admissible


class PlantEnv(gym.Env):
    """One episode at a time. A step's cost is `info["cost"]`."""

    def __init__(self, family: str, gap: float = 0.0) -> None:
        self._plant, size = FAMILIES[family].plant(gap), len(FAMILIES[family].observation_names)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        # A space holds its own generator, which copies of an environment must not share.
        self.action_space = deepcopy(self._plant.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._state = self._plant.start(1, self.np_random)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, float]]:
        step = self._plant.step(self._state, admissible(self._plant, action, 1), self.np_random)
        self._state, info = step.state, {"cost": float(step.cost[0])}
        return self._observation(), float(step.reward[0]), bool(step.terminated[0]), False, info

    def _observation(self) -> np.ndarray:
        return self._plant.observe(self._state, self.np_random)[0].astype(np.float32)


for _name, _family in FAMILIES.items():
    gym.register(
        f"{_name.title()}-v0",
        f"{__name__}:PlantEnv",
        max_episode_steps=_family.target.horizon,
        kwargs={"family": _name},
    )

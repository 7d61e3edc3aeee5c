"""A simulator of a heated room, as you might write one of your own plant."""

from typing import Any

import gymnasium
import numpy as np


class Zone(gymnasium.Env):
    """A step is 15 minutes. Heat arrives `delay` steps late, and the walls store some unseen."""

    observation_names = "T_zone", "T_out", "Setpoint", "Hour"
    observation_space = gymnasium.spaces.Box(-50, 50, (4,))
    action_space = gymnasium.spaces.Box(0, 100, (1,))

    def __init__(self, power: float = 2.0, loss: float = 0.04, delay: int = 2) -> None:
        self.power, self.loss, self.delay = power, loss, delay

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.air, self.wall, self.weather, self.steps = 17.0, 18.0, 0.0, 0
        self.pipe = [40.0] * self.delay
        return self._read(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        """Its reward is 0, as the job has a formula for that."""
        self.pipe.append(float(action[0]))
        heat, stored = self.power * self.pipe.pop(0) / 100, 0.1 * (self.air - self.wall)
        self.air += heat - stored - self.loss * (self.air - self.outside)
        self.wall += 0.2 * stored
        self.weather = 0.995 * self.weather + self.np_random.normal(0, 0.25)
        self.steps += 1
        return self._read(), 0.0, False, False, {}

    def _read(self) -> np.ndarray:
        hour = self.steps / 4 % 24
        self.outside = 5 + self.weather - 4 * np.cos((hour - 3) * np.pi / 12)
        air, setpoint = self.air + self.np_random.normal(0, 0.02), 21 if 7 <= hour < 22 else 17
        return np.array([air, self.outside, setpoint, hour], np.float32)

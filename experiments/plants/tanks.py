"""Four linked tanks. Each of two pumps fills a lower tank, and the upper tank above the other one.

Hold the lower tanks at their set points. Levels are in cm, and lie between empty and the brim. The
cost counts high-level alarms. The logs come from one sluggish controller with almost no noise.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from experiments.plants.family import LEARNING, Family, Gain
from experiments.plants.plant import Step

BRIM, ALARM = 20.0, 13.5


@dataclass(frozen=True)
class Tanks:
    """The state is the lower levels, the upper levels above them, and the set points."""

    pumps: tuple[float, float]
    """cm a step at full speed."""
    outlet: float
    split: float
    """The share of a pump's flow that goes straight to its lower tank."""
    gauge_offsets: tuple[float, float]

    action_space = spaces.Box(0, 1, (2,), np.float32)
    horizon = 40

    def start(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform((6, 6, 0, 0, 6, 6), (14, 14, 4, 4, 14, 14), (n, 6))

    def observe(self, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        levels = state[:, :4] + (*self.gauge_offsets, 0, 0) + rng.normal(0, 0.1, (len(state), 4))
        return np.hstack([levels.clip(0, BRIM), state[:, 4:]])

    def step(self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> Step:
        lower, upper, wanted = np.split(state, 3, axis=1)
        flow, falling = action * self.pumps, np.minimum(0.5 * np.sqrt(upper), upper)
        lower = lower + self.split * flow + falling - self.outlet * np.sqrt(lower)
        lower = (lower + rng.normal(0, 0.1, lower.shape)).clip(0, BRIM)
        upper = (upper + (1 - self.split) * flow[:, ::-1] - falling).clip(0, BRIM)
        reward, alarms = -np.abs(lower - wanted).sum(axis=1), (lower > ALARM).sum(axis=1)
        return Step(np.hstack([lower, upper, wanted]), reward, alarms, np.zeros(len(state), bool))


def plant(gap: float) -> Tanks:
    """Wrong pump gains, outlets and valves, and gauges that are off their zero."""
    return Tanks(
        pumps=(4.5 * (1 + 0.4 * gap), 4.5 * (1 - 0.3 * gap)),
        outlet=0.7 * (1 - 0.15 * gap),
        split=0.7 + 0.1 * gap,
        gauge_offsets=(0.5 * gap, -0.5 * gap),
    )


def law(
    seen: np.ndarray,
    bias: np.ndarray,
    feedforward: np.ndarray,
    proportional: np.ndarray,
    upstream: np.ndarray,
) -> np.ndarray:
    lower, upper, wanted = seen.T.reshape(3, 2, -1)
    demand = feedforward * (wanted - 10) + proportional * (wanted - lower) - upstream * (upper - 2)
    return (bias + demand).T


FAMILY = Family(
    name="tanks",
    plant=plant,
    observation_names=("level_1", "level_2", "upper_1", "upper_2", "setpoint_1", "setpoint_2"),
    action_names=("pump_1", "pump_2"),
    law=law,
    gains={
        "bias": Gain(0.3, 0.7, bad=0.38, logged=0.45),
        "feedforward": Gain(0, 0.08, bad=0, logged=0),
        "proportional": Gain(0, 0.35, bad=0, logged=0.04),
        "upstream": Gain(0, 0.1, bad=0, logged=0),
    },
    log_noise=0.04,
    halves=("setpoint_1", 10),
    settings=LEARNING,
)

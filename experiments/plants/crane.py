"""A trolley that carries a hanging load to a goal, without leaving it swinging.

The reward is quadratic, and the same in every source. The cost counts steps of wide swing.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from experiments.plants.family import LEARNING, Family, Gain
from experiments.plants.plant import Step

PERIOD, RAIL, WIDE_SWING = 0.5, 3.0, 0.3


@dataclass(frozen=True)
class Crane:
    """The state is the place, the speed, the swing, its rate and the goal."""

    motor: float
    stiffness: float
    """Gravity over the cable's length."""
    slope: float
    """The rail's, as an acceleration."""

    action_space = spaces.Box(-1, 1, (1,), np.float32)
    horizon = 25

    def start(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform((-1, 0, -0.3, 0, -1), (1, 0, 0.3, 0, 1), (n, 5))

    def observe(self, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return state + rng.normal(0, (0.01, 0.02, 0.01, 0.02, 0), state.shape)

    def step(self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> Step:
        place, speed, swing, rate, goal = state.T
        push = self.motor * action[:, 0] - 0.8 * speed + self.slope
        wind = rng.normal(0, 0.04, len(state))
        speed = speed + PERIOD * push
        rate = rate + PERIOD * (wind - self.stiffness * np.sin(swing) - 0.2 * rate - 0.4 * push)
        place, swing = (place + PERIOD * speed).clip(-RAIL, RAIL), swing + PERIOD * rate
        reward = -((place - goal) ** 2) - 4 * swing**2 - 0.05 * action[:, 0] ** 2
        state = np.column_stack([place, speed, swing, rate, goal])
        return Step(state, reward, np.abs(swing) > WIDE_SWING, np.zeros(len(state), bool))


def plant(gap: float) -> Crane:
    """Another motor and cable, and a rail that is not level."""
    return Crane(motor=0.8 * (1 + 0.4 * gap), stiffness=1.5 * (1 - 0.5 * gap), slope=0.3 * gap)


def law(
    seen: np.ndarray,
    proportional: np.ndarray,
    derivative: np.ndarray,
    leaning: np.ndarray,
    damping: np.ndarray,
) -> np.ndarray:
    place, speed, swing, rate, goal = seen.T
    demand = proportional * (goal - place) - derivative * speed
    return (demand + leaning * swing + damping * rate)[:, None]


FAMILY = Family(
    name="crane",
    plant=plant,
    observation_names=("place", "speed", "swing", "swing_rate", "goal"),
    action_names=("drive",),
    law=law,
    gains={
        "proportional": Gain(0, 2, bad=0, logged=0.07),
        "derivative": Gain(-0.4, 1.5, bad=-0.4, logged=0),
        "leaning": Gain(-2, 2, bad=0, logged=0),
        "damping": Gain(-0.5, 2.5, bad=0, logged=0),
    },
    log_noise=0.3,
    halves=("goal", 0),
    settings=LEARNING,
)

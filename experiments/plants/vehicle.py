"""Lane keeping on a winding road, with five steering commands and a noisy camera.

Stay in the middle of the lane. Leaving the road ends the episode, and the cost counts steps over
the lane's line. Lengths are in metres, the heading in radians and the steering in degrees.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from experiments.plants.family import LEARNING, Family, Gain
from experiments.plants.plant import Step, nearest

COMMANDS = np.array([-4.0, -2.0, 0.0, 2.0, 4.0])
PERIOD, LINE, VERGE = 0.25, 0.6, 1.8


@dataclass(frozen=True)
class Vehicle:
    """The state is the offset, heading, steering angle, the road's curvature and the speed."""

    curvature_per_degree: float
    response: float
    """The share of the way to its command that the steering moves in a step."""
    trim: float
    camera_yaw: float

    action_space = spaces.Discrete(len(COMMANDS))
    horizon = 50

    def start(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform((-0.8, -0.03, 0, -0.003, 15), (0.8, 0.03, 0, 0.003, 25), (n, 5))

    def observe(self, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = (0.06, 0.004, 0.1, 0.0003, 0.2)
        return state + rng.normal((0, self.camera_yaw, 0, 0, 0), noise, state.shape)

    def step(self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> Step:
        offset, heading, steering, road, speed = state.T
        gust, bend = rng.normal(0, (0.002, 0.0003), (len(state), 2)).T
        steering = steering + self.response * (COMMANDS[action] - steering)
        turning = self.curvature_per_degree * (steering + self.trim) - road
        heading = heading + PERIOD * speed * turning + gust
        offset = offset + PERIOD * speed * np.sin(heading)
        state = np.column_stack([offset, heading, steering, 0.98 * road + bend, speed])
        away = np.abs(offset)
        return Step(state, 1 - away - 5 * (away > VERGE), away > LINE, away > VERGE)


def plant(gap: float) -> Vehicle:
    """Other tyres, a slower or quicker steering motor, misaligned wheels and a skewed camera."""
    return Vehicle(
        curvature_per_degree=0.002 * (1 - 0.25 * gap),
        response=0.7 - 0.25 * gap,
        trim=1.2 * gap,
        camera_yaw=-0.02 * gap,
    )


def law(
    seen: np.ndarray,
    lateral: np.ndarray,
    aligning: np.ndarray,
    feedforward: np.ndarray,
    damping: np.ndarray,
) -> np.ndarray:
    offset, heading, steering, road, _ = seen.T
    demand = -lateral * offset - aligning * heading + feedforward * road
    return nearest(COMMANDS, demand - damping * (steering - 500 * road))


FAMILY = Family(
    name="vehicle",
    plant=plant,
    observation_names=("offset", "heading", "steering", "curvature", "speed"),
    action_names=("steer",),
    law=law,
    gains={
        "lateral": Gain(0, 10, bad=0.3, logged=1.5),
        "aligning": Gain(0, 150, bad=0, logged=40),
        "feedforward": Gain(0, 700, bad=0, logged=0),
        "damping": Gain(0, 0.6, bad=0, logged=0),
    },
    log_noise=0.15,
    halves=("curvature", 0),
    settings=LEARNING | {"algo": "cql", "cql_alpha": 0.05},
)

"""A motor that turns an arm to a reference angle, against gravity and dry friction.

The drive has a dead zone and a torque limit, and the arm sticks until the torque breaks it free.
The gap moves those corners, so it is not smooth. The cost counts steps of overcurrent.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from experiments.plants.family import LEARNING, Family, Gain
from experiments.plants.plant import Step

END_STOP, OVERCURRENT = 1.5, 0.6


@dataclass(frozen=True)
class Servo:
    """The state is the angle, the speed, the current and the reference."""

    dead_zone: tuple[float, float]
    """The currents between which there is no torque."""
    torque_limit: float
    friction: float
    """Coulomb's. Breaking free from rest takes half as much again."""
    encoder_offset: float

    action_space = spaces.Box(-1, 1, (1,), np.float32)
    horizon = 30

    def start(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform((-0.5, 0, 0, -0.5), (0.5, 0, 0, 0.5), (n, 4))

    def observe(self, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return state + rng.normal(
            (self.encoder_offset, 0, 0, 0), (0.005, 0.02, 0.01, 0), state.shape
        )

    def step(self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> Step:
        angle, speed, current, reference = state.T
        current = current + 0.8 * (action[:, 0] - current)
        drive = (current - current.clip(*self.dead_zone)).clip(
            -self.torque_limit, self.torque_limit
        )
        torque = drive - 0.3 * np.sin(angle) + rng.normal(0, 0.03, len(state))
        stuck = (speed == 0) & (np.abs(torque) < 1.5 * self.friction)
        # Friction can stop the arm within a step, but not turn it back.
        free = 0.6 * speed + torque
        speed = ~stuck * (free - free.clip(-self.friction, self.friction))
        angle = (angle + 0.2 * speed).clip(-END_STOP, END_STOP)
        speed = speed * (np.abs(angle) < END_STOP)
        reward = -np.abs(angle - reference) - 0.05 * current**2
        state = np.column_stack([angle, speed, current, reference])
        return Step(state, reward, np.abs(current) > OVERCURRENT, np.zeros(len(state), bool))


def plant(gap: float) -> Servo:
    """An off-centre dead zone, another torque limit and friction, and an encoder's offset."""
    return Servo(
        dead_zone=(-0.15 + 0.35 * gap, 0.15 + 0.45 * gap),
        torque_limit=0.7 - 0.2 * gap,
        friction=0.1 * (1 + 0.7 * gap),
        encoder_offset=0.05 * gap,
    )


def law(
    seen: np.ndarray,
    proportional: np.ndarray,
    derivative: np.ndarray,
    gravity: np.ndarray,
    kick: np.ndarray,
) -> np.ndarray:
    angle, speed, _, reference = seen.T
    error = reference - angle
    # The kick carries the current across the dead zone.
    demand = proportional * error - derivative * speed + kick * np.tanh(error / 0.03)
    return (demand + gravity * np.sin(reference))[:, None]


FAMILY = Family(
    name="servo",
    plant=plant,
    observation_names=("angle", "speed", "current", "reference"),
    action_names=("drive",),
    law=law,
    gains={
        "proportional": Gain(0, 4, bad=0, logged=0.8),
        "derivative": Gain(0, 0.8, bad=0, logged=0),
        "gravity": Gain(-0.8, 0.8, bad=-0.8, logged=0),
        "kick": Gain(0, 0.3, bad=0, logged=0),
    },
    log_noise=0.15,
    halves=("reference", 0),
    settings=LEARNING,
)

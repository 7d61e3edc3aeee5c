"""Three heated zones in a row, each with its air and its walls, under weather and a tariff.

Keep the air at 21 °C, which matters more when more people are in, and buy little energy when it is
dear. The cost counts occupied zones that are too cold. Of the twelve observations, the number of
occupants is an integer, the tariff is one-hot, and sunshine lies between 0 and 1.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from experiments.plants.family import LEARNING, Family, Gain
from experiments.plants.plant import Step

COMFORT, COLD, MAX_OCCUPANTS = 21.0, 20.0, 6
PRICES = np.array([0.2, 0.5, 1.5])
NEIGHBOURS = np.array([[-1, 1, 0], [1, -2, 1], [0, 1, -1]])
EXPOSURE, WINDOWS = np.array([1.2, 0.7, 1.1]), np.array([0.8, 0.3, 0.0])


@dataclass(frozen=True)
class Building:
    """The state is air and wall temperatures, outdoors, sunshine, occupants and the tariff."""

    heaters: tuple[float, float, float]
    """K a step at full power."""
    draught: float
    sun_gain: float
    thermostat_offset: float

    action_space = spaces.Box(0, 1, (3,), np.float32)
    horizon = 48

    def start(self, n: int, rng: np.random.Generator) -> np.ndarray:
        low, high = (*[18] * 3, *[17] * 3, -3, 0), (*[23] * 3, *[21] * 3, 13, 1)
        counts = rng.integers((MAX_OCCUPANTS + 1, len(PRICES)), size=(n, 2))
        return np.hstack([rng.uniform(low, high, (n, 8)), counts])

    def observe(self, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        temperatures = state[:, :7] + rng.normal(0, 0.1, (len(state), 7))
        temperatures[:, :3] += self.thermostat_offset
        return np.hstack([temperatures, state[:, 7:9], np.eye(3)[state[:, 9].astype(int)]])

    def step(self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> Step:
        air, walls, outdoors, sun, people, tariff = np.split(state, [3, 6, 7, 8, 9], axis=1)
        gained = action * self.heaters + self.sun_gain * WINDOWS * sun + 0.05 * people
        lost = self.draught * EXPOSURE * (air - outdoors) + 0.15 * (air - walls)
        walls = walls + 0.08 * (air - walls) - 0.01 * (walls - outdoors)
        air = air + gained - lost + 0.08 * air @ NEIGHBOURS + rng.normal(0, 0.1, air.shape)
        discomfort = (0.7 + 0.1 * people) * np.abs(air - COMFORT)
        reward = -(discomfort + PRICES[tariff.astype(int)] * action).mean(axis=1)
        complaints = ((air < COLD) & (people > 0)).sum(axis=1)

        door, clock = rng.random((2, *people.shape))
        following = [
            outdoors + rng.normal(0, 0.2, sun.shape),
            (sun + rng.normal(0, 0.08, sun.shape)).clip(0, 1),
            (people + (door > 0.85) - (door < 0.15)).clip(0, MAX_OCCUPANTS),
            (tariff + (clock < 0.1)) % len(PRICES),
        ]
        state = np.hstack([air, walls, *following])
        return Step(state, reward, complaints, np.zeros(len(state), bool))


def plant(gap: float) -> Building:
    """Wrong heater sizes, insulation and glazing, and thermostats that read high or low."""
    return Building(
        heaters=(3 * (1 + 0.4 * gap), 3 * (1 + 0.2 * gap), 3 * (1 + 0.5 * gap)),
        draught=0.07 * (1 - 0.4 * gap),
        sun_gain=1 + 0.5 * gap,
        thermostat_offset=-0.4 * gap,
    )


def law(
    seen: np.ndarray,
    bias: np.ndarray,
    proportional: np.ndarray,
    weather: np.ndarray,
    solar: np.ndarray,
    thrift: np.ndarray,
) -> np.ndarray:
    air, outdoors, sun, price = seen[:, :3].T, seen[:, 6], seen[:, 7], seen[:, 9:] @ PRICES
    load = EXPOSURE[:, None] * (bias + weather * (5 - outdoors)) - solar * WINDOWS[:, None] * sun
    return (load + proportional * (COMFORT - air) - thrift * price).T


FAMILY = Family(
    name="building",
    plant=plant,
    observation_names=(
        *("air_1", "air_2", "air_3", "wall_1", "wall_2", "wall_3", "outdoors", "sunshine"),
        *("occupants", "tariff=0", "tariff=1", "tariff=2"),
    ),
    action_names=("heater_1", "heater_2", "heater_3"),
    law=law,
    gains={
        "bias": Gain(0.2, 0.7, bad=0.2, logged=0.35),
        "proportional": Gain(0, 0.4, bad=0, logged=0.05),
        "weather": Gain(0, 0.05, bad=0, logged=0),
        "solar": Gain(0, 0.5, bad=0, logged=0),
        "thrift": Gain(0, 0.1, bad=0, logged=0),
    },
    log_noise=0.2,
    halves=("outdoors", 5),
    settings=LEARNING,
)

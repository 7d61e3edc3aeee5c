"""A stirred tank with an exothermic reaction, and five settings of its cooling jacket.

It makes more product the hotter it runs, but trips at 100 °C, which ends the episode. The cost
counts high-temperature alarms, so return and cost pull against each other. The logs come from one
cautious controller that seldom explores, and hold few trips or none.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from experiments.plants.family import LEARNING, Family, Gain
from experiments.plants.plant import Step, nearest

COOLANT = np.array([40.0, 50.0, 60.0, 70.0, 80.0])
ALARM, TRIP = 93.0, 100.0


@dataclass(frozen=True)
class Reactor:
    """The state is the concentration, and the temperatures of the tank, the jacket and the feed."""

    heat: float
    """K for each unit of concentration that reacts."""
    transfer: float
    response: float
    """The share of the way to the coolant's temperature that the jacket moves in a step."""
    thermocouple_offset: float

    action_space = spaces.Discrete(len(COOLANT))
    horizon = 50

    def start(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform((0.35, 72, 50, 52), (0.55, 85, 60, 68), (n, 4))

    def observe(self, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = (0.01, 0.4, 0.3, 0.3)
        return state + rng.normal((0, self.thermocouple_offset, 0, 0), noise, state.shape)

    def step(self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> Step:
        concentration, tank, jacket, feed = state.T
        upset, drift = rng.normal(0, 0.5, (2, len(state)))
        rate = 0.25 * np.exp((tank - 80) / 15)
        reacted = concentration * (1 - np.exp(-rate))
        concentration = concentration + 0.25 * (1 - concentration) - reacted
        jacket = jacket + self.response * (COOLANT[action] - jacket)
        cooling = 0.25 * (tank - feed) + self.transfer * (tank - jacket)
        tank = tank + self.heat * reacted - cooling + upset
        state = np.column_stack([concentration, tank, jacket, feed + 0.02 * (60 - feed) + drift])
        return Step(state, 10 * reacted - 0.8 - 5 * (tank > TRIP), tank > ALARM, tank > TRIP)


def plant(gap: float) -> Reactor:
    """Another heat of reaction, a cleaner or fouled jacket, another lag, and a sensor's offset."""
    return Reactor(
        heat=100 * (1 - 0.15 * gap),
        transfer=0.25 * (1 + 0.25 * gap),
        response=0.7 + 0.2 * gap,
        thermocouple_offset=4 * gap,
    )


def law(
    seen: np.ndarray,
    setpoint: np.ndarray,
    proportional: np.ndarray,
    fuel: np.ndarray,
    feedforward: np.ndarray,
) -> np.ndarray:
    concentration, tank, _, feed = seen.T
    # Unreacted feed is heat still to come.
    demand = proportional * (setpoint - tank) - fuel * (concentration - 0.35)
    return nearest(COOLANT, 62 + demand - feedforward * (feed - 60))


FAMILY = Family(
    name="reactor",
    plant=plant,
    observation_names=("concentration", "temperature", "jacket", "feed"),
    action_names=("coolant",),
    law=law,
    gains={
        "setpoint": Gain(65, 100, bad=65, logged=82),
        "proportional": Gain(0.5, 5, bad=1, logged=2),
        "fuel": Gain(0, 150, bad=0, logged=0),
        "feedforward": Gain(0, 1.5, bad=0, logged=0),
    },
    log_noise=0.03,
    halves=("feed", 60),
    settings=LEARNING | {"algo": "cql", "cql_alpha": 0.05},
)

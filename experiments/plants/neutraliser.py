"""A tank in which a drifting acid feed is neutralised, with five settings of the reagent's valve.

The pH is steepest at 7, where it should stay, and the reward is a bell about that value. The cost
counts steps outside the discharge limits.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from experiments.plants.family import LEARNING, Family, Gain
from experiments.plants.plant import Step, nearest

SETTINGS = np.array([0.4, 0.7, 1.0, 1.3, 1.6])
LIMIT = 1.5


@dataclass(frozen=True)
class Neutraliser:
    """The state is the excess of base, the reagent's flow and the acid's flow."""

    strength: float
    buffer: float
    response: float

    action_space = spaces.Discrete(len(SETTINGS))
    horizon = 40

    def start(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform((-0.3, 0.7, 0.7), (0.3, 1.3, 1.3), (n, 3))

    def observe(self, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        seen = np.column_stack([self._ph(state[:, 0]), state[:, 1:]])
        return seen + rng.normal(0, (0.05, 0.02, 0.04), state.shape)

    def step(self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> Step:
        excess, reagent, acid = state.T
        upset, drift = rng.normal(0, (0.02, 0.05), (len(state), 2)).T
        reagent = reagent + self.response * (SETTINGS[action] - reagent)
        excess = 0.7 * excess + 0.4 * (self.strength * reagent - acid) + upset
        off = np.abs(self._ph(excess) - 7)
        state = np.column_stack([excess, reagent, acid + 0.05 * (1 - acid) + drift])
        reward = np.exp(-(off**2)) - 0.1 * reagent
        return Step(state, reward, off > LIMIT, np.zeros(len(state), bool))

    def _ph(self, excess: np.ndarray) -> np.ndarray:
        return 7 + 1.2 * np.arcsinh(excess / self.buffer)


def plant(gap: float) -> Neutraliser:
    """Another strength of reagent, more or less buffering, and another lag in the valve."""
    return Neutraliser(
        strength=1 + 0.3 * gap, buffer=0.15 * (1 + 0.4 * gap), response=0.7 - 0.2 * gap
    )


def law(
    seen: np.ndarray,
    bias: np.ndarray,
    proportional: np.ndarray,
    feedforward: np.ndarray,
    damping: np.ndarray,
) -> np.ndarray:
    ph, reagent, acid = seen.T
    demand = bias + proportional * (7 - ph) + feedforward * (acid - 1)
    return nearest(SETTINGS, demand - damping * (reagent - acid))


FAMILY = Family(
    name="neutraliser",
    plant=plant,
    observation_names=("ph", "reagent", "acid"),
    action_names=("valve",),
    law=law,
    gains={
        "bias": Gain(0.7, 1.3, bad=0.7, logged=0.92),
        "proportional": Gain(0, 0.5, bad=0, logged=0.1),
        "feedforward": Gain(0, 1.4, bad=0, logged=0),
        "damping": Gain(0, 0.8, bad=0, logged=0),
    },
    log_noise=0.1,
    halves=("acid", 1),
    settings=LEARNING | {"algo": "cql", "cql_alpha": 0.05},
)

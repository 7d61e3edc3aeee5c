"""What the source's rows say about rewards, moves and endings. It never sees the target."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.columns import censoring, find_saturation, uncensored
from adaptlam.dynamics.network import Regression
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.sizes import extent, inverse
from adaptlam.runs.arrays import Storable

# Steps for a source of USUAL_ROWS. They follow the square root of its size.
STEPS, USUAL_ROWS = 1200, 20_000
# The many inputs of a past take this many times the steps to sort out.
WITH_MEMORY = 3
MIN_SOURCE_ROWS, MAX_SOURCE_ROWS, SAMPLE_ROWS = 50, 200_000, 1000
# Observation columns plus action columns or choices. The difference costs their cube to fit.
MAX_INPUTS = 256
# Of the noise's variance.
MIN_STRUCTURE = 0.05
NEVER_ENDS = -20.0


def why_not_modelled(layout: Layout) -> str | None:
    if kind := {"image": "images", "state": "state ids"}.get(layout.observation_kind):
        return f"it moves observations that are vectors, and these are {kind}"
    if layout.observation_shape[0] + layout.action_size > MAX_INPUTS:
        return f"it takes at most {MAX_INPUTS} observation columns and actions together"
    return None


@dataclass(frozen=True, eq=False)
class SourceModel(Storable):
    forward: Regression
    """Inputs to effects, as if no column saturated."""
    arrival_reward: Regression
    """The next observation and the action to the reward."""
    ending: Regression
    """The next observation to the log odds that it ends the episode."""
    noise: np.ndarray
    """`[1 + D]`: the usual size of what `forward` leaves, whatever a few rows do."""
    reward_error: float
    """The median size of what the better model of the reward misses in the source itself."""
    bounds: np.ndarray
    """The lowest and highest observation `[2, D]`."""
    saturation: Tensor
    """As `find_saturation` gives it."""
    sample: Tensor
    """The inputs of some rows."""
    seed: int

    @classmethod
    def fit(
        cls,
        source: Transitions,
        plant: Plant,
        seed: int = 0,
        device: str = "cpu",
        effort: float = 1,
        usable: np.ndarray | None = None,
    ) -> "SourceModel":
        """Train the networks on `device`. `effort` scales their steps, and so the time taken.

        `usable` `[N]` marks the only rows that it may see.
        """
        rng = np.random.default_rng([seed, 0xD1])
        # Each row is as wide as its past, so with memory fewer are held.
        most = max(MAX_SOURCE_ROWS // (1 + plant.layout.memory), USUAL_ROWS)
        rows = rng.permutation(len(source))
        rows = (rows if usable is None else rows[usable[rows]])[:most]
        data, tripped, inputs = source.take(rows), source.tripped[rows], plant.inputs(source, rows)
        steps = round(effort * STEPS * np.sqrt(len(data) / USUAL_ROWS))
        longer = WITH_MEMORY * steps if plant.layout.memory else steps
        outputs, after, known = plant.effects(data), data.next_observations, data.next_known
        saturation = find_saturation(after[known] if known.any() else data.observations)
        saturation = np.where(plant.predicted, saturation, [[-np.inf], [np.inf]])
        sides, width = censoring(after, known, saturation), 96 if plant.size <= 16 else 160
        forward = Regression.fit(inputs.numpy(), outputs, width, longer, rng, device, sides)
        # Rewards and endings depend on where a step arrives, so an unknown arrival is predicted.
        after[~known] = data.observations[~known] + forward(inputs[~known])[:, 1:].numpy()
        arrived = torch.tensor(after, dtype=torch.float64)

        def small(x: Tensor, y: np.ndarray, needed: bool) -> Regression:
            return Regression.fit(x.numpy(), y, 48, 2 * steps // 3 if needed else 0, rng, device)

        arrival = torch.cat([arrived, inputs[:, plant.actions]], dim=1)
        arrival_reward = small(arrival, outputs[:, :1], plant.reward is None)
        ending = small(arrived, tripped[:, None], bool(tripped.any()))
        ending.mean.fill_(0 if tripped.any() else NEVER_ENDS)
        expected = forward(inputs[:USUAL_ROWS]).numpy()
        left = uncensored(outputs[:USUAL_ROWS], expected, sides[:USUAL_ROWS]) - expected
        missed = outputs[:USUAL_ROWS, 0] - arrival_reward(arrival[:USUAL_ROWS])[:, 0].numpy()
        return cls(
            forward=forward,
            arrival_reward=arrival_reward,
            ending=ending,
            # For normal noise this is the standard deviation.
            noise=np.median(np.abs(left), axis=0) / 0.6745,
            reward_error=np.median(np.abs([missed, left[:, 0]]), axis=1).min(),
            bounds=extent(np.vstack([source.visited, after])),
            saturation=torch.tensor(saturation),
            sample=inputs[:SAMPLE_ROWS].clone(),
            seed=seed,
        )

    @property
    def size(self) -> int:
        """D, the number of observation columns."""
        return self.bounds.shape[1]

    def predict(self, inputs: Tensor) -> Tensor:
        """The effects, within each column's saturation."""
        found, before = self.forward(inputs), inputs[:, : self.size]
        changes = found[:, 1:].clamp(self.saturation[0] - before, self.saturation[1] - before)
        return torch.cat([found[:, :1], changes], dim=1)

    def reward(self, on_arrival: bool, inputs: Tensor, after: Tensor) -> Tensor:
        """`[N]`, as a function of where each step arrives, or else of where it departs from."""
        if not on_arrival:
            return self.forward(inputs)[:, 0]
        actions = inputs[:, self.size : len(self.arrival_reward.centre)]
        return self.arrival_reward(torch.cat([after, actions], dim=1))[:, 0]

    def structure(self) -> np.ndarray:
        """`[D]`: whether a column's moves depend on the action or on another column."""
        changes, own = self.forward(self.sample)[:, 1:].numpy(), self.sample[:, : self.size].numpy()
        changes, own = changes - changes.mean(axis=0), own - own.mean(axis=0)
        changes -= own * (own * changes).sum(axis=0) * inverse(np.square(own).sum(axis=0))
        by_chance = 3 * self.sample.shape[1] / len(self.sample)
        return changes.var(axis=0) > (MIN_STRUCTURE + by_chance) * np.square(self.noise[1:])

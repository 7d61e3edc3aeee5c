"""Per-member scaling between the data's units and the networks'."""

import numpy as np
import torch
from torch import Tensor, nn

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.learners.moments import Mixture

# A column that varies less than this is constant, and is left at its own scale.
SMALLEST_SPREAD = 1e-6
# Keeps a member finite on the dataset it gives no weight, however far away that lies.
LARGEST_INPUT = 100.0


class Scaler(nn.Module):
    """Belongs with the weights: it is fitted once, saved with them, and does not follow λ."""

    observation_mean: Tensor
    observation_spread: Tensor
    action_middle: Tensor
    action_radius: Tensor
    reward_scale: Tensor

    def __init__(self, layout: Layout, members: int) -> None:
        super().__init__()
        self.layout = layout
        width = layout.observation_shape[0] if layout.observation_kind == "vector" else 1
        actions = 1 if layout.discrete else layout.action_size
        self.register_buffer("observation_mean", torch.zeros(members, 1, width))
        self.register_buffer("observation_spread", torch.ones(members, 1, width))
        self.register_buffer("action_middle", torch.zeros(members, 1, actions))
        self.register_buffer("action_radius", torch.ones(members, 1, actions))
        self.register_buffer("reward_scale", torch.ones(members, 1))

    def fit(self, mixture: Mixture, scale_rewards: bool) -> None:
        if self.layout.observation_kind == "vector":
            mean, spread = mixture.observation_moments()
            _fill(self.observation_mean, mean)
            _fill(self.observation_spread, _or_one(spread))
        if not self.layout.discrete:
            low = -mixture.largest(lambda data: -_action_bounds(data)[0])
            high = mixture.largest(lambda data: _action_bounds(data)[1])
            _fill(self.action_middle, (low + high) / 2)
            _fill(self.action_radius, np.maximum((high - low) / 2, SMALLEST_SPREAD))
        if scale_rewards:
            squares = mixture.mean(lambda data: np.square(data.rewards, dtype=np.float64).mean())
            _fill(self.reward_scale, _or_one(np.sqrt(squares)))

    def observations(self, raw: Tensor) -> Tensor:
        if self.layout.observation_kind == "image":
            return raw.float().div_(255)
        if self.layout.observation_kind == "state":
            return (raw[..., None] == torch.arange(self.layout.states, device=raw.device)).float()
        scaled = (raw - self.observation_mean) / self.observation_spread
        return scaled.clamp_(-LARGEST_INPUT, LARGEST_INPUT)

    def actions(self, raw: Tensor) -> Tensor:
        if self.layout.discrete:
            return raw
        return ((raw - self.action_middle) / self.action_radius).clamp_(-1, 1)

    def raw_actions(self, outputs: Tensor) -> Tensor:
        """The greedy actions that a policy network's outputs stand for."""
        if self.layout.discrete:
            return outputs.argmax(dim=-1)
        unit = outputs[..., : self.layout.action_size].tanh()
        return self.action_middle + self.action_radius * unit


def _action_bounds(data: Transitions) -> np.ndarray:
    if data.action_bounds is not None:
        return data.action_bounds
    return np.stack([data.actions.min(axis=0), data.actions.max(axis=0)])


def _or_one(spread: np.ndarray) -> np.ndarray:
    return np.where(spread < SMALLEST_SPREAD, 1.0, spread)


def _fill(buffer: Tensor, values: np.ndarray) -> None:
    buffer.copy_(torch.from_numpy(values).reshape(buffer.shape))

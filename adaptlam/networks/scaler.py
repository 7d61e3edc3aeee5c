"""Per-member scaling between the data's units and the networks'."""

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from adaptlam.data.transitions import Transitions
from adaptlam.networks import attention, signals, whitening
from adaptlam.networks.moments import NOTHING, Mixture, divisor
from adaptlam.networks.nets import Architecture

# The radius given to an action that never varies.
CONSTANT_RADIUS = 1e-6
# Keeps a member finite on the dataset it gives no weight, however far away that lies.
LARGEST_INPUT = 100.0


class Scaler(nn.Module):
    """Belongs with the weights: it is fitted once, saved with them, and does not follow λ."""

    observation_mean: Tensor
    observation_spread: Tensor
    signals: Tensor
    whitening: Tensor
    encoder: Tensor
    action_middle: Tensor
    action_radius: Tensor
    reward_scale: Tensor

    def __init__(self, shape: Architecture, members: int) -> None:
        super().__init__()
        layout = shape.layout
        self.layout, self.whitened, self.learned = layout, shape.whitened, shape.learned
        zeros, ones = (partial(make, dtype=torch.float32) for make in (torch.zeros, torch.ones))
        width = layout.observation_shape[0] if layout.observation_kind == "vector" else 1
        if self.whitened:
            width = whitening.thumbnail_size(layout.observation_shape)
            self.register_buffer("whitening", zeros(members, width, width))
        if self.learned:
            count = attention.weight_count(layout.observation_shape)
            self.register_buffer("encoder", zeros(members, count))
        self.derived = signals.are_derived(layout)
        if self.derived:
            self.register_buffer("signals", zeros(members, *signals.shape(layout)))
        actions = layout.action_columns
        self.register_buffer("observation_mean", zeros(members, 1, width))
        self.register_buffer("observation_spread", ones(members, 1, width))
        self.register_buffer("action_middle", zeros(members, 1, actions))
        self.register_buffer("action_radius", ones(members, 1, actions))
        self.register_buffer("reward_scale", ones(members, 1))

    def fit(self, mixture: Mixture, scale_rewards: bool) -> None:
        if self.layout.observation_kind == "vector":
            mean, spread = mixture.observation_moments()
            _fill(self.observation_mean, mean)
            _fill(self.observation_spread, divisor(mean, spread))
        if self.whitened:
            self._fit_whitening(mixture)
        if not self.layout.discrete:
            low = -mixture.largest(lambda data: -_action_bounds(data)[0])
            high = mixture.largest(lambda data: _action_bounds(data)[1])
            _fill(self.action_middle, (low + high) / 2)
            _fill(self.action_radius, np.where(high > low, (high - low) / 2, CONSTANT_RADIUS))
        if self.derived:
            both = (
                self.observation_mean,
                self.observation_spread,
                self.action_middle,
                self.action_radius,
            )
            _fill(self.signals, signals.fit(self.layout, mixture, *(x[:, 0].numpy() for x in both)))
        if scale_rewards:
            squares = mixture.mean(_mean_square_reward)
            _fill(self.reward_scale, np.where(squares > NOTHING**2, np.sqrt(squares), 1))

    def _fit_whitening(self, mixture: Mixture) -> None:
        moments = cache(whitening.moments)
        means = mixture.mean(lambda data: moments(data)[0])
        seconds = mixture.mean(lambda data: moments(data)[1].ravel())
        _fill(self.observation_mean, means)
        matrices: dict[bytes, Tensor] = {}
        for k, (mean, second) in enumerate(zip(means, seconds, strict=True)):
            # Members that differ only by seed share one decomposition.
            if (key := second.tobytes()) not in matrices:
                matrices[key] = whitening.matrix(mean, second.reshape(len(mean), -1))
            self.whitening[k] = matrices[key]

    def observations(self, raw: Tensor) -> Tensor:
        """Network inputs `[K, B, ...]`. `raw` may be `[1, B, ...]`, for all members to share.

        With memory, each raw observation is followed by its past.
        """
        if self.whitened:
            scaled = torch.bmm(whitening.thumbnails(raw) - self.observation_mean, self.whitening)
        elif self.learned:
            members = range(len(self.encoder))
            scaled = torch.stack(
                [attention.encode(raw[k % len(raw)], self.encoder[k]) for k in members]
            )
        elif self.layout.observation_kind == "image":
            scaled = raw.float().div_(255)
        elif self.layout.observation_kind == "state":
            scaled = (raw[..., None] == torch.arange(self.layout.states, device=raw.device)).float()
        elif self.derived:
            shared = len(raw) < len(self.signals)
            each = raw.expand(len(self.signals), -1, -1) if shared else raw
            return signals.of(self.layout, each, self.signals)
        else:
            scaled = (raw - self.observation_mean) / self.observation_spread
            scaled.clamp_(-LARGEST_INPUT, LARGEST_INPUT)
        return scaled.expand(len(self.reward_scale), *scaled.shape[1:])

    def actions(self, raw: Tensor) -> Tensor:
        if self.layout.discrete:
            return raw
        return ((raw - self.action_middle) / self.action_radius).clamp_(-1, 1)

    def raw_actions(self, unit: Tensor) -> Tensor:
        """From ids, or from values in [−1, 1]."""
        return unit if self.layout.discrete else self.action_middle + self.action_radius * unit


def _mean_square_reward(data: Transitions) -> float:
    # einsum casts a piece at a time, so that a trial makes no copy of a large dataset's column.
    return np.einsum("i,i", data.rewards, data.rewards, dtype=np.float64) / len(data)


def _action_bounds(data: Transitions) -> np.ndarray:
    if data.action_bounds is not None:
        return data.action_bounds
    return np.stack([data.actions.min(axis=0), data.actions.max(axis=0)])


def _fill(buffer: Tensor, values: np.ndarray) -> None:
    buffer.copy_(torch.from_numpy(values).reshape(buffer.shape))

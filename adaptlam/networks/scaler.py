"""Per-member scaling between the data's units and the networks'."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from adaptlam.data.transitions import Transitions
from adaptlam.networks import attention, past, whitening
from adaptlam.networks.moments import NOTHING, Mixture, divisor
from adaptlam.networks.nets import Architecture, greedy

# The radius given to an action that never varies.
CONSTANT_RADIUS = 1e-6
# Keeps a member finite on the dataset it gives no weight, however far away that lies.
LARGEST_INPUT = 100.0
MAX_ROWS = 50_000


class Scaler(nn.Module):
    """Belongs with the weights: it is fitted once, saved with them, and does not follow λ."""

    observation_mean: Tensor
    observation_spread: Tensor
    usual_change: Tensor
    usual_error: Tensor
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
        if layout.memory:
            self.register_buffer("usual_change", ones(members, 1, 1, width))
        if layout.setpoints:
            self.register_buffer("usual_error", ones(members, 1, len(layout.setpoints)))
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
        if self.layout.memory:
            _fill(self.usual_change, _usual(mixture, self.layout.change))
        if self.layout.setpoints:
            _fill(self.usual_error, _usual(mixture, lambda seen, _: self._errors(seen)))
        if self.whitened:
            self._fit_whitening(mixture)
        if not self.layout.discrete:
            low = -mixture.largest(lambda data: -_action_bounds(data)[0])
            high = mixture.largest(lambda data: _action_bounds(data)[1])
            _fill(self.action_middle, (low + high) / 2)
            _fill(self.action_radius, np.where(high > low, (high - low) / 2, CONSTANT_RADIUS))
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
            scaled = torch.stack([attention.encode(x, self.encoder[k]) for k, x in enumerate(raw)])
        elif self.layout.observation_kind == "image":
            scaled = raw.float().div_(255)
        elif self.layout.observation_kind == "state":
            scaled = (raw[..., None] == torch.arange(self.layout.states, device=raw.device)).float()
        else:
            scaled = self._vectors(raw).clamp(-LARGEST_INPUT, LARGEST_INPUT)
        return scaled.expand(len(self.reward_scale), *scaled.shape[1:])

    def _vectors(self, raw: Tensor) -> Tensor:
        """The columns, with cosines for cyclic ones; their sines; set-points' errors; the past.

        Errors and changes pass through asinh, so that small ones show and large ones stay in reach.
        """
        layout, size = self.layout, self.layout.observation_shape[0]
        seen = raw[..., :size]
        found = [(seen - self.observation_mean) / self.observation_spread]
        for cycle in layout.cyclic:
            angle = seen[..., cycle.column, None] * (2 * np.pi / cycle.period)
            own = torch.arange(size, device=raw.device) == cycle.column
            found[0] = torch.where(own, angle.cos(), found[0])
            found.append(angle.sin())
        if layout.setpoints:
            found.append((self._errors(seen) / self.usual_error).asinh())
        if layout.memory:
            filled, changes, actions = past.parts(layout, raw[..., size:])
            if not layout.discrete:
                actions = (actions - self.action_middle[:, None]) / self.action_radius[:, None]
            found += [filled, (changes / self.usual_change).asinh().flatten(2), actions.flatten(2)]
        if len(found) == 1:
            return found[0]
        return torch.cat([part.expand(len(found[0]), -1, -1) for part in found], dim=-1)

    def _errors(self, seen: Tensor) -> Tensor:
        """`[..., S]`: each measurement less its set-point."""
        periods, found = {cycle.column: cycle.period for cycle in self.layout.cyclic}, []
        for measured, wanted in self.layout.setpoints:
            error = seen[..., measured] - seen[..., wanted]
            if turn := periods.get(measured):
                error = (error + turn / 2) % turn - turn / 2
            found.append(error)
        return torch.stack(found, dim=-1)

    def actions(self, raw: Tensor) -> Tensor:
        if self.layout.discrete:
            return raw
        return ((raw - self.action_middle) / self.action_radius).clamp_(-1, 1)

    def raw_actions(self, outputs: Tensor) -> Tensor:
        """The greedy actions that a policy network's outputs stand for."""
        unit = greedy(outputs, self.layout)
        return unit if self.layout.discrete else self.action_middle + self.action_radius * unit


def _usual(mixture: Mixture, of_steps: Callable[[Tensor, Tensor], Tensor]) -> np.ndarray:
    """The mean size of something that observations and next observations give."""

    def size(data: Transitions) -> np.ndarray:
        rows = slice(None, None, -(-len(data) // MAX_ROWS))
        both = (data.frames[index[rows]] for index in (data.frame_index, data.next_frame_index))
        return of_steps(*map(torch.tensor, both))[data.next_known[rows]].abs().nanmean(0).numpy()

    sizes = mixture.mean(size)
    return np.where(sizes > NOTHING, sizes, 1)


def _mean_square_reward(data: Transitions) -> float:
    # einsum casts a piece at a time, so that a trial makes no copy of a large dataset's column.
    return np.einsum("i,i", data.rewards, data.rewards, dtype=np.float64) / len(data)


def _action_bounds(data: Transitions) -> np.ndarray:
    if data.action_bounds is not None:
        return data.action_bounds
    return np.stack([data.actions.min(axis=0), data.actions.max(axis=0)])


def _fill(buffer: Tensor, values: np.ndarray) -> None:
    buffer.copy_(torch.from_numpy(values).reshape(buffer.shape))

"""Minibatches, as a pure function of seed and step."""

import math
import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from adaptlam.data.transitions import Transitions
from adaptlam.networks import past
from adaptlam.networks.memory import as_tensor, room, send
from adaptlam.networks.scaler import Scaler
from adaptlam.training.algorithms.base import Batch

# Random numbers are drawn for this many steps at once, so that a step runs no Python per member.
BLOCK = 32
# Several steps' samples are gathered and scaled together, while their observations fit in this.
MAX_PREPARED_BYTES = {"cpu": 2**20, "cuda": 2**27}
MAX_CACHED_BYTES = 2**29


class DeviceData:
    """One dataset as tensors. `stream` keeps its random numbers apart from the other's."""

    def __init__(
        self,
        data: Transitions,
        stream: int,
        scaler: Scaler,
        share: float,
        encoders: np.ndarray | None = None,
    ) -> None:
        """It stays in the host's memory when the `share` of the device is too small for it.

        `encoders` made its `features`.
        """
        self.encoders = encoders
        self.stream, self.rows, device = stream, len(data), scaler.reward_scale.device
        frames = data.features if scaler.learned else data.frames
        assert frames is not None, "a member's source must come from the pack's pair"
        columns = frames, data.frame_index, data.next_frame_index
        arrays = *columns, data.actions, data.rewards, data.terminated
        if device.type == "cuda" and sum(a.nbytes for a in arrays) > room(device, share) / 2:
            device = torch.device("cpu")
        self.frames, self.index, self.next_index, self.actions, self.rewards, self.terminated = (
            as_tensor(array, device) for array in arrays
        )
        self.weights = None if data.weights is None else as_tensor(data.weights, device)
        self.history = past.on_device(data.history, device) if scaler.layout.memory else None
        # Whitening a frame costs more than the step that uses it, so each is done once.
        thumbnails = len(data.frames) * scaler.observation_mean.nbytes
        self.cache_whitened = scaler.whitened and thumbnails <= MAX_CACHED_BYTES


class Sampler:
    """Some members' samples from one table.

    No generator state is kept, so resuming needs only the step, and devices agree.
    """

    def __init__(
        self,
        table: DeviceData,
        seeds: Sequence[int],
        pools: Sequence[np.ndarray | None],
        size: int,
        noise_size: int,
        scaler: Scaler,
    ) -> None:
        """A member with a pool draws from those rows only."""
        self._table, self._pools, self._scaler = table, pools, scaler
        self._size, self._noise_size, self._device = size, noise_size, scaler.reward_scale.device
        self._seeds, self._seed_of = np.unique(seeds, return_inverse=True)
        self._block, self.weighted = -1, table.weights is not None
        self._whitened: Tensor | None = None
        self._encoder_places: Tensor | None = None
        self.step_bytes = (
            4 * len(seeds) * size * (table.frames[0].numel() + scaler.layout.past_size)
        )
        if scaler.learned:
            self.step_bytes //= table.frames.shape[1]
        if table.cache_whitened:
            self.step_bytes = size * scaler.observation_mean.nbytes

    def rescaled(self) -> None:
        """To be called when the scaler has changed."""
        self._whitened = self._encoder_places = None

    def draw(self, block: int) -> tuple[Tensor, Tensor]:
        """Rows `[K, BLOCK, size]` and their noise `[K, BLOCK, size, noise_size]`."""
        if block != self._block:
            self._block, self._drawn = block, self._draw(block)
        return self._drawn

    def _draw(self, block: int) -> tuple[Tensor, Tensor]:
        table, shape = self._table, (BLOCK, self._size)
        generators = [np.random.default_rng([seed, table.stream, block]) for seed in self._seeds]
        uniform = [rng.random(shape) for rng in generators]
        noise = [rng.standard_normal((*shape, self._noise_size), np.float32) for rng in generators]
        rows = []
        for own, pool in zip(self._seed_of, self._pools, strict=True):
            drawn = (uniform[own] * (table.rows if pool is None else len(pool))).astype(np.int64)
            rows.append(drawn if pool is None else pool[drawn])
        owners = send(torch.from_numpy(self._seed_of), self._device)
        return (
            send(torch.from_numpy(np.stack(rows)), table.frames.device),
            send(torch.from_numpy(np.stack(noise)), self._device).index_select(0, owners),
        )

    def samples(self, rows: Tensor, noise: Tensor) -> Batch:
        """Scaled, for some steps of a draw: each part is `[K, steps, size, ...]`."""
        table, scaler, flat = self._table, self._scaler, rows.flatten(1)
        actions = self._fetch(table.actions, flat)
        frames = _gather(table.index, flat), _gather(table.next_index, flat)
        if table.history:
            layout, (before, after) = scaler.layout, (self._fetch(table.frames, x) for x in frames)
            earlier = send(past.logged(layout, table.history, flat), self._device)
            later = past.following(layout, earlier, before, past.coded(layout, actions), after)
            both = torch.cat([before, earlier], dim=-1), torch.cat([after, later], dim=-1)
            seen, following = map(scaler.observations, both)
        else:
            seen, following = map(self._observations, frames)
        parts = (
            seen,
            scaler.actions(actions),
            self._fetch(table.rewards, flat) / scaler.reward_scale,
            following,
            self._fetch(table.terminated, flat).float(),
        )
        weights = (
            torch.ones_like(parts[2]) if table.weights is None else self._fetch(table.weights, flat)
        )
        shaped = [part.unflatten(1, rows.shape[1:]) for part in (*parts, weights)]
        return Batch._make([*shaped[:-1], noise, shaped[-1]])

    def _fetch(self, column: Tensor, rows: Tensor) -> Tensor:
        return send(_gather(column, rows), self._device)

    def _observations(self, frames: Tensor) -> Tensor:
        scaler, members, raw = self._scaler, len(self._pools), self._table.frames
        if scaler.learned:
            return self._fetch(raw.flatten(0, 1), frames * raw.shape[1] + self._own_encoders())
        if not self._table.cache_whitened:
            return scaler.observations(self._fetch(raw, frames))
        if self._whitened is None:
            shape = (len(raw), members, scaler.observation_mean.shape[-1])
            self._whitened = torch.empty(shape, dtype=torch.float32, device=self._device)
            for piece, kept in zip(raw.split(256), self._whitened.split(256), strict=True):
                kept.copy_(scaler.observations(send(piece, self._device)[None]).transpose(0, 1))
        member = torch.arange(members, device=self._device)[:, None]
        return _gather(self._whitened.flatten(0, 1), send(frames, self._device) * members + member)

    def _own_encoders(self) -> Tensor:
        """`[K, 1]`. An encoder goes with the weights, which may have come from another member."""
        if self._encoder_places is None:
            own = self._scaler.encoder.cpu().numpy()
            places = (own[:, None] == self._table.encoders).sum(axis=2).argmax(axis=1)
            self._encoder_places = as_tensor(places[:, None], self._table.frames.device)
        return self._encoder_places


def batches(samplers: Sequence[Sampler], steps: range) -> Iterator[Batch]:
    """The batch of each step, made of the samplers' samples in turn. `steps` lie in one block."""
    block, first = divmod(steps.start, BLOCK)
    drawn = [sampler.draw(block) for sampler in samplers]
    most = MAX_PREPARED_BYTES["cuda" if drawn[0][1].is_cuda else "cpu"]
    span, end = max(most // samplers[0].step_bytes, 1), first + len(steps)
    for start in range(first, end, span):
        part = slice(start, min(start + span, end))
        halves = [
            sampler.samples(rows[:, part], noise[:, part])
            for sampler, (rows, noise) in zip(samplers, drawn, strict=True)
        ]
        # With the steps first, each batch is one piece of memory.
        joined = (
            torch.cat([half.transpose(0, 1) for half in pair], dim=2).contiguous().unbind()
            for pair in zip(*halves, strict=True)
        )
        yield from map(Batch._make, zip(*joined, strict=True))


def _gather(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def blocks(start: int, end: int, deadline: float | None = None) -> Iterator[range]:
    """The steps from `start` to `end`, in ranges that each lie in one block of the sampler's.

    They stop short after `deadline`, by `time.monotonic`, but not before one step. A step can take
    seconds, so a range is no longer than the time left allows at the pace of the one before it.
    """
    most = BLOCK if deadline is None else 1
    while start < end:
        began = time.monotonic()
        steps = range(start, min((start // BLOCK + 1) * BLOCK, start + most, end))
        yield steps
        start, now = steps.stop, time.monotonic()
        if deadline is not None:
            if now >= deadline:
                return
            most = math.ceil(len(steps) * (deadline - now) / max(now - began, 1e-9))

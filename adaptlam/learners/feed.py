"""Minibatches from one dataset, as a pure function of seed and step."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from adaptlam.data.transitions import Transitions
from adaptlam.learners.algorithm import Batch
from adaptlam.learners.scaler import Scaler

# Random numbers are drawn for this many steps at once, so that a step runs no Python per member.
BLOCK = 32
MOST_CACHED_BYTES = 2**29


def as_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Shares the array's memory on the CPU."""
    with warnings.catch_warnings():
        # Arrays in Ray's object store are read-only, and nothing here writes to them.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)


class Feed:
    """No generator state is kept, so resuming needs only the step, and devices agree."""

    def __init__(
        self,
        data: Transitions,
        stream: int,
        seeds: Sequence[int],
        pools: Sequence[np.ndarray | None],
        size: int,
        noise_size: int,
        scaler: Scaler,
    ) -> None:
        """`stream` tells the datasets apart; a member with a pool draws from those rows only."""
        device = scaler.reward_scale.device
        self._length, self._stream, self._seeds, self._pools = len(data), stream, seeds, pools
        self._size, self._noise_size, self._scaler, self._device = size, noise_size, scaler, device
        self._frames = as_tensor(data.frames, device)
        self._index = as_tensor(data.frame_index, device)
        self._next_index = as_tensor(data.next_frame_index, device)
        self._actions = as_tensor(data.actions, device)
        self._rewards = as_tensor(data.rewards, device)
        self._terminated = as_tensor(data.terminated, device)
        self._block = -1
        self._whitened: Tensor | None = None

    def batch(self, step: int) -> Batch:
        """Scaled samples `[K, size, ...]`."""
        block, offset = divmod(step, BLOCK)
        if block != self._block:
            self._draw(block)
        rows = self._rows[offset]
        return Batch(
            observations=self._observations(_gather(self._index, rows)),
            actions=self._scaler.actions(_gather(self._actions, rows)),
            rewards=_gather(self._rewards, rows) / self._scaler.reward_scale,
            next_observations=self._observations(_gather(self._next_index, rows)),
            terminated=_gather(self._terminated, rows).float(),
            noise=self._noise[offset],
        )

    def rescaled(self) -> None:
        """To be called when the scaler has changed."""
        self._whitened = None

    def _observations(self, frames: Tensor) -> Tensor:
        scaler, members = self._scaler, len(self._seeds)
        cache_bytes = len(self._frames) * scaler.observation_mean.nbytes
        if not scaler.whitened or cache_bytes > MOST_CACHED_BYTES:
            return scaler.observations(_gather(self._frames, frames))
        # Whitening a frame costs more than the step that uses it, so each is done once.
        if self._whitened is None:
            shape = (len(self._frames), members, scaler.observation_mean.shape[-1])
            self._whitened = torch.empty(shape, device=self._device)
            for raw, kept in zip(self._frames.split(256), self._whitened.split(256), strict=True):
                kept.copy_(scaler.observations(raw[None]).transpose(0, 1))
        member = torch.arange(members, device=self._device)[:, None]
        return _gather(self._whitened.flatten(0, 1), frames * members + member)

    def _draw(self, block: int) -> None:
        uniform, noise = {}, {}
        for seed in set(self._seeds):
            rng = np.random.default_rng([seed, self._stream, block])
            uniform[seed] = rng.random((BLOCK, self._size))
            noise[seed] = rng.standard_normal((BLOCK, self._size, self._noise_size), np.float32)
        rows = []
        for seed, pool in zip(self._seeds, self._pools, strict=True):
            drawn = (uniform[seed] * (self._length if pool is None else len(pool))).astype(np.int64)
            rows.append(drawn if pool is None else pool[drawn])
        self._rows = as_tensor(np.stack(rows, axis=1), self._device)
        self._noise = as_tensor(np.stack([noise[s] for s in self._seeds], axis=1), self._device)
        self._block = block


def _gather(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)

"""Fixed features of (s, a) for linear fits: one wide ReLU layer with random weights."""

from collections.abc import Callable

import numpy as np
import torch

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.networks import whitening
from adaptlam.networks.moments import Mixture, divisor

WIDTH = {"vector": 256, "state": 256, "image": 1024}
# A wider observation is scaled down to this total variance, or it would drown the action.
STATE_VARIANCE = 16
MAX_ONE_HOT = 64
SAMPLE_ROWS = 1000
# Large, so that the penalty leaves the constant term nearly free.
_CONSTANT = 10.0
_PIECE = 1024

Encoding = Callable[[np.ndarray], np.ndarray]


class Basis:
    def __init__(self, pair: Pair, seed: int) -> None:
        rng, width = np.random.default_rng([seed, 0xBA5]), WIDTH[pair.layout.observation_kind]
        self._seen, self._done = _observations(pair, rng), _actions(pair, rng)
        drawn = [(d, rng.integers(len(d), size=SAMPLE_ROWS)) for d in (pair.target, pair.source)]
        seen = np.concatenate([self._seen(d.frames[d.frame_index[rows]]) for d, rows in drawn])
        done = np.concatenate([self._done(d.actions[rows]) for d, rows in drawn])
        self._shrink = np.sqrt(STATE_VARIANCE / max(seen.var(axis=0).sum(), STATE_VARIANCE))
        sample = np.hstack([self._shrink * seen, done])
        self._centre = sample.mean(axis=0)
        sample -= self._centre
        self._weights = rng.standard_normal((sample.shape[1], width))
        self._weights *= np.sqrt(8 / width) / (sample @ self._weights).std(axis=0).clip(1e-6)
        # Each unit bends at a point of the data, so that none is wasted.
        self._bends = np.sum(
            sample[rng.integers(len(sample), size=width)] * self._weights.T, axis=1
        )
        self._linear = sample.shape[1] if sample.shape[1] <= width // 4 else 0
        self._mean = self._units(sample).mean(axis=0)

    def __call__(self, data: Transitions) -> np.ndarray:
        """Features `[N, D]` of each row."""
        pieces = [slice(start, start + _PIECE) for start in range(0, len(data), _PIECE)]
        return np.vstack(
            [self.at(data.frames[data.frame_index[p]], data.actions[p]) for p in pieces]
        )

    def at(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        inputs = np.hstack([self._shrink * self._seen(observations), self._done(actions)])
        inputs -= self._centre
        constant = np.full((len(inputs), 1), _CONSTANT)
        return np.hstack([inputs[:, : self._linear], self._units(inputs) - self._mean, constant])

    def _units(self, inputs: np.ndarray) -> np.ndarray:
        return np.maximum(inputs @ self._weights - self._bends, 0)


def _observations(pair: Pair, rng: np.random.Generator) -> Encoding:
    mixture, layout = Mixture(pair, [0.5]), pair.layout
    if layout.observation_kind == "state":
        return _codes(layout.states, rng)
    if layout.observation_kind == "vector":
        return _standardising(*mixture.observation_moments())
    halves = [whitening.moments(data) for data in (pair.target, pair.source)]
    mean, second = (np.mean(moment, axis=0) for moment in zip(*halves, strict=True))
    centre, matrix = torch.from_numpy(mean).float(), whitening.matrix(mean, second)
    return lambda raw: ((whitening.thumbnails(torch.tensor(raw)) - centre) @ matrix).numpy()


def _actions(pair: Pair, rng: np.random.Generator) -> Encoding:
    if pair.layout.discrete:
        return _codes(pair.layout.action_size, rng)
    mixture = Mixture(pair, [0.5])
    mean = mixture.mean(lambda data: data.actions.mean(axis=0, dtype=np.float64))
    variance = mixture.mean(lambda data: np.square(data.actions - mean).mean(axis=0))
    return _standardising(mean, np.sqrt(variance))


def _standardising(mean: np.ndarray, spread: np.ndarray) -> Encoding:
    return lambda raw: (raw - mean) / divisor(mean, spread)


def _codes(count: int, rng: np.random.Generator) -> Encoding:
    """Ids as vectors about 2 apart."""
    if count <= MAX_ONE_HOT:
        return lambda ids: np.sqrt(2) * np.eye(count)[ids]
    table = rng.standard_normal((count, 16), np.float32) * np.float32(np.sqrt(2 / 16))
    return lambda ids: table[ids]

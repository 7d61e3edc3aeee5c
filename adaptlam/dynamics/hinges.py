"""Tiny ReLU networks that use few of their inputs, for functions with corners.

A reward is often the size of an error, such as |level - set point|. Smooth features round that
corner off, and the corner is just where a good controller stays.
"""

from dataclasses import dataclass

import numpy as np

from adaptlam.dynamics.source import inverse, spread

WIDTH, STEPS, LEARNING_RATE = 16, 400, 0.04
# The penalty on the weights, against the root mean square error of outputs of unit size.
PENALTY = 0.015
MOST_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Hinges:
    """K networks, each fitted without one fold of the rows."""

    centre: np.ndarray
    per_unit: np.ndarray
    first: np.ndarray
    """`[K, I + 1, WIDTH]`, with the bias last."""
    last: np.ndarray
    """`[K, WIDTH + 1, 1]`, likewise, in the output's units."""

    @classmethod
    def none(cls, inputs: int) -> "Hinges":
        """Always 0."""
        zeros = np.zeros(inputs)
        return cls(zeros, zeros, np.zeros((1, inputs + 1, 0)), np.zeros((1, 1, 1)))

    @classmethod
    def fit(
        cls, inputs: np.ndarray, outputs: np.ndarray, fold: np.ndarray, size: float
    ) -> "Hinges":
        """Fit `outputs` `[N]`, of about `size`, from `inputs` `[N, I]`. Folds are 0 to K - 1."""
        centre, per_unit, count = inputs.mean(axis=0), inverse(spread(inputs)), fold.max() + 1
        rows = slice(None, None, -(-len(inputs) // MOST_ROWS))
        x = _with_ones((inputs[rows] - centre) * per_unit)
        y = ((outputs[rows] - outputs.mean()) / size)[:, None]
        kept = (fold[rows] != np.arange(count)[:, None])[:, :, None]
        rng = np.random.default_rng(0x41E)
        first = rng.normal(0, 0.5 * x.shape[1] ** -0.5, (count, x.shape[1], WIDTH))
        last = rng.normal(0, 0.1, (count, WIDTH + 1, 1))
        parts = first, last, x, y, kept / kept.sum(axis=1, keepdims=True)
        first, last = _descend(*(part.astype(np.float32) for part in parts))
        last = size * last.astype(np.float64)
        last[:, -1] += outputs.mean()
        return cls(centre, per_unit, first, last)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """`[K, N]`"""
        hidden = np.maximum(_with_ones((inputs - self.centre) * self.per_unit) @ self.first, 0)
        return (hidden @ self.last[:, :-1] + self.last[:, -1:])[:, :, 0]


def _with_ones(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x, np.ones(len(x))])


def _descend(
    first: np.ndarray, last: np.ndarray, x: np.ndarray, y: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Adam on all the rows at once. `shares` `[K, N, 1]` are their weights in each network."""
    weights = first, last
    means, squares = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
    for step in range(1, STEPS + 1):
        hidden = np.maximum(x @ first, 0)
        miss = hidden @ last[:, :-1] + last[:, -1:] - y
        # The root of the squared error, so that the penalty suits any level of noise.
        pull = shares * miss / np.sqrt((shares * miss**2).sum(axis=1, keepdims=True) + 1e-6)
        back = x.T @ (pull * last[:, :-1].mT * (hidden > 0))
        # An input's weights are also penalised by their length, which takes whole inputs out.
        lengths = np.linalg.norm(first[:, :-1], axis=2, keepdims=True)
        back[:, :-1] += PENALTY * first[:, :-1] * (1 + 1 / (lengths + 1e-3))
        out = [hidden.mT @ pull + PENALTY * last[:, :-1], pull.sum(axis=1, keepdims=True)]
        rate = LEARNING_RATE * float(1 + np.cos(np.pi * step / STEPS)) / 2 / (1 - 0.9**step)
        gradients = back, np.concatenate(out, axis=1)
        for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            weight -= rate * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-6)
    return weights

"""The regression behind every part of a source's model: a linear fit, and a small network."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from adaptlam.dynamics.columns import UNKNOWN, uncensored
from adaptlam.dynamics.sizes import extent, inverse, spread
from adaptlam.networks.adam import adam
from adaptlam.networks.torch_state import threads

BATCH, LEARNING_RATE = 256, 1e-2
# One row in this many is kept from the network, to tell what it learnt from what it memorised.
CHECK_EVERY = 10
CENSORED_ROUNDS = 20


def minimise(
    weights: Sequence[Tensor], loss: Callable[[int], Tensor], steps: int, rate: float
) -> None:
    """Adam with cosine decay, in place. `loss` is given the number of the step."""
    live = [weight.requires_grad_() for weight in weights]
    means, squares = ([torch.zeros_like(weight) for weight in live] for _ in range(2))
    count = torch.zeros((), dtype=torch.float32, device=live[0].device)
    # Threads gain nothing on layers this small, and would change the order of sums.
    with threads(1), torch.enable_grad():
        for step in range(steps):
            gradients = [
                gradient.contiguous() for gradient in torch.autograd.grad(loss(step), live)
            ]
            decayed = rate * (1 + math.cos(math.pi * step / steps)) / 2
            adam(live, gradients, means, squares, count.add_(1), decayed, memory=0.99)
    for weight in live:
        weight.requires_grad_(False)


@dataclass(frozen=True, eq=False)
class Regression:
    """From inputs `[N, I]` to outputs `[N, K]`. Only the linear part extrapolates."""

    layers: tuple[Tensor, ...]
    """The weights and biases of two hidden SiLU layers and of the output."""
    centre: Tensor
    per_unit: Tensor
    """Standardises the centred inputs. It is 0 for a constant one."""
    limits: Tensor
    """The lowest and highest standardised inputs `[2, I]`."""
    mean: Tensor
    slopes: Tensor
    """`[I, K]`, for standardised inputs."""
    gain: Tensor
    """Turns the network's outputs into the columns' units."""

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        outputs: np.ndarray,
        width: int,
        steps: int,
        rng: np.random.Generator,
        device: str,
        sides: np.ndarray | None = None,
    ) -> "Regression":
        """`sides` is from `censoring`. For outputs that are true or false, it gives log odds."""
        centre, per_unit, flags = (
            inputs.mean(axis=0),
            inverse(spread(inputs)),
            outputs.dtype == bool,
        )
        x, count = (inputs - centre) * per_unit, outputs.shape[1]
        sides = np.zeros(outputs.shape, np.int8) if sides is None else sides
        if flags:
            mean, slopes, size = np.zeros(count), np.zeros((x.shape[1], count)), np.ones(count)
        else:
            mean, slopes, size = _linear_fit(x, outputs, sides)
        y = (outputs - mean - x @ slopes) * inverse(size)
        check = np.arange(len(x)) % CHECK_EVERY == CHECK_EVERY - 1
        steps = steps if size.any() else 0
        layers = _train(x[~check], y[~check], sides[~check], flags, width, steps, rng, device)
        linear = centre, per_unit, extent(x), mean, slopes, size
        found = cls(layers, *map(torch.tensor, linear))
        if flags:
            return found
        guess = _network(layers, torch.tensor(x[check]).float()).numpy()
        explained = (guess * uncensored(y[check], guess, sides[check])).sum(axis=0)
        shrinkage = (explained * inverse(np.square(guess).sum(axis=0))).clip(0, 1)
        return replace(found, gain=torch.tensor(size * shrinkage))

    def __call__(self, inputs: Tensor) -> Tensor:
        x = (inputs - self.centre) * self.per_unit
        held = x.float()
        # The gradient passes this by, which saves a tenth of a rollout's backward pass.
        held.detach().clamp_(*self._limits)
        return torch.addmm(self.mean, x, self.slopes).addcmul(
            self.gain, _network(self.layers, held)
        )

    @cached_property
    def _limits(self) -> tuple[Tensor, ...]:
        return self.limits.float().unbind()

    @property
    def scale(self) -> np.ndarray:
        """`[I]`: each input's standard deviation."""
        return inverse(self.per_unit.numpy())


def _linear_fit(
    x: np.ndarray, outputs: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the slopes, and the size of what they leave."""
    covariance = np.linalg.inv(x.T @ x + 1e-5 * len(x) * np.eye(x.shape[1]))
    varies, filled = spread(outputs) > 0, outputs
    for _ in range(CENSORED_ROUNDS if sides.any() else 1):
        mean = filled.mean(axis=0)
        slopes = covariance @ (x.T @ (filled - mean)) * varies
        linear = mean + x @ slopes
        filled = uncensored(outputs, linear, sides)
    # A column that is all but linear must not have its rounding learnt.
    return mean, slopes, np.maximum((filled - linear).std(axis=0), 0.01 * spread(outputs)) * varies


def _network(layers: Sequence[Tensor], x: Tensor) -> Tensor:
    for weight, bias in (layers[0:2], layers[2:4]):
        x = functional.silu(torch.addmm(bias, x, weight))
    return torch.addmm(layers[5], x, layers[4])


def _train(
    inputs: np.ndarray,
    outputs: np.ndarray,
    sides: np.ndarray,
    flags: bool,
    width: int,
    steps: int,
    rng: np.random.Generator,
    device: str,
) -> tuple[Tensor, ...]:
    sizes = inputs.shape[1], width, width, outputs.shape[1]
    start = [rng.normal(0, sizes[i] ** -0.5, (sizes[i] + 1, sizes[i + 1])) for i in range(3)]
    start[2][:] = 0
    parts = [part for matrix in start for part in (matrix[:-1], matrix[-1])]
    x, y, side, *layers = (
        torch.tensor(array, dtype=torch.float32, device=device)
        for array in (inputs, outputs, sides, *parts)
    )
    batches = torch.tensor(rng.integers(len(inputs), size=(steps, BATCH)), device=device)
    censored = sides.any()

    def loss(step: int) -> Tensor:
        rows = batches[step]
        guess, seen = (
            _network(layers, x.index_select(0, rows)),
            y.index_select(0, rows),
        )
        if flags:
            return functional.binary_cross_entropy_with_logits(guess, seen, reduction="sum")
        if censored:
            beyond = (side[rows] * (guess.detach() - seen) > 0) | (side[rows] == UNKNOWN)
            seen = torch.where(beyond, guess.detach(), seen)
        return functional.mse_loss(guess, seen, reduction="sum")

    minimise(layers, loss, steps, LEARNING_RATE)
    return tuple(layer.cpu() for layer in layers)

"""A small network that is trained with torch on any device, and then evaluated with NumPy."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from adaptlam.dynamics.columns import UNKNOWN
from adaptlam.training.torch_state import threads

BATCH = 256
LEARNING_RATE = 1e-2


@dataclass(frozen=True, eq=False)
class Network:
    """Two hidden SiLU layers. The last row of each matrix is its bias."""

    first: np.ndarray
    second: np.ndarray
    last: np.ndarray

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        outputs: np.ndarray,
        width: int,
        steps: int,
        rng: np.random.Generator,
        device: str,
        censored: np.ndarray | None = None,
    ) -> "Network":
        """Fit `outputs` `[N, K]` from `inputs` `[N, I]`, both near unit size, starting from 0.

        For outputs that are true or false, the network gives log odds. Where `censored` `[N, K]`
        is 1 or -1, the true output is anywhere above or below the one given, and where it is
        `UNKNOWN`, anywhere at all.
        """
        sizes = inputs.shape[1], width, width, outputs.shape[1]
        start = [rng.normal(0, sizes[i] ** -0.5, (sizes[i] + 1, sizes[i + 1])) for i in range(3)]
        start[2][:] = 0
        parts = [part for matrix in start for part in (matrix[:-1], matrix[-1])]
        x, y, *weights = (
            torch.tensor(array, dtype=torch.float32, device=device)
            for array in (inputs, outputs, *parts)
        )
        batches = torch.tensor(rng.integers(len(inputs), size=(steps, BATCH)), device=device)
        sides = None if censored is None else torch.tensor(censored, dtype=x.dtype, device=device)
        # Threads gain nothing on layers this small, and would change the order of sums.
        with threads(1):
            _descend(weights, x, y, sides, batches, outputs.dtype == bool)
        found = [weight.detach().cpu().numpy() for weight in weights]
        return cls(*(np.vstack(found[i : i + 2]) for i in (0, 2, 4)))

    def hidden(self, inputs: np.ndarray) -> np.ndarray:
        """The last hidden layer `[N, width]`."""
        layer = inputs.astype(np.float32)
        for matrix in (self.first, self.second):
            half = (layer @ matrix[:-1] + matrix[-1]) / 2
            layer = half + half * np.tanh(half)
        return layer

    def gradient(self, inputs: np.ndarray) -> np.ndarray:
        """`[N, I]`: of the first output."""
        layer, slopes = inputs, []
        for matrix in (self.first, self.second):
            gate = expit(summed := layer @ matrix[:-1] + matrix[-1])
            layer = summed * gate
            slopes.append(gate + layer * (1 - gate))
        return (self.last[:-1, 0] * slopes[1] @ self.second[:-1].T * slopes[0]) @ self.first[:-1].T

    def read(self, hidden: np.ndarray) -> np.ndarray:
        return hidden @ self.last[:-1] + self.last[-1]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.read(self.hidden(inputs))


def _descend(
    weights: list[Tensor], x: Tensor, y: Tensor, sides: Tensor | None, batches: Tensor, odds: bool
) -> None:
    """Adam with cosine decay. At this size, autograd and `torch.optim` would double the time."""
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    count, through_silu = x.new_zeros(()), torch.ops.aten.silu_backward.default
    w1, b1, w2, b2, w3, b3 = weights
    for step, rows in enumerate(batches):
        h0 = x.index_select(0, rows)
        h1 = functional.silu(z1 := torch.addmm(b1, h0, w1))
        h2 = functional.silu(z2 := torch.addmm(b2, h1, w2))
        z3 = torch.addmm(b3, h2, w3)
        # The gradient of both squared error and cross-entropy. Adam ignores its scale.
        d3 = (z3.sigmoid() if odds else z3) - y.index_select(0, rows)
        if sides is not None:
            side = sides.index_select(0, rows)
            d3 *= (d3 * side <= 0) & (side != UNKNOWN)
        d2 = through_silu(d3 @ w3.T, z2)
        d1 = through_silu(d2 @ w2.T, z1)
        gradients = [h0.T @ d1, d1.sum(0), h1.T @ d2, d2.sum(0), h2.T @ d3, d3.sum(0)]
        count += 1
        torch._fused_adam_(
            *(weights, gradients, means, squares, [], [count] * len(weights)),
            lr=LEARNING_RATE * (1 + math.cos(math.pi * step / len(batches))) / 2,
            amsgrad=False,
            maximize=False,
            beta1=0.9,
            beta2=0.99,
            eps=1e-6,
            weight_decay=0.0,
        )

"""A small network that is trained with torch on any device, and then evaluated with NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

BATCH = 256
LEARNING_RATE = 1e-2

Loss = Callable[[Tensor, Tensor], Tensor]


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
        loss: Loss,
        width: int,
        steps: int,
        rng: np.random.Generator,
        device: str,
    ) -> "Network":
        """Fit `outputs` `[N, K]` from `inputs` `[N, I]`, both near unit size, starting from 0."""
        sizes = inputs.shape[1], width, width, outputs.shape[1]
        start = [rng.normal(0, sizes[i] ** -0.5, (sizes[i] + 1, sizes[i + 1])) for i in range(3)]
        start[2][:] = 0
        parts = [part for matrix in start for part in (matrix[:-1], matrix[-1])]
        x, y, *weights = (
            torch.tensor(array, dtype=torch.float32, device=device)
            for array in (inputs, outputs, *parts)
        )
        batches = torch.tensor(rng.integers(len(inputs), size=(steps, BATCH)), device=device)
        threads = torch.get_num_threads()
        # Threads gain nothing on layers this small, and would change the order of sums.
        torch.set_num_threads(1)
        try:
            _descend(weights, x, y, batches, loss)
        finally:
            torch.set_num_threads(threads)
        found = [weight.detach().cpu().numpy() for weight in weights]
        return cls(*(np.vstack(found[i : i + 2]) for i in (0, 2, 4)))

    def hidden(self, inputs: np.ndarray) -> np.ndarray:
        """The last hidden layer `[N, width]`."""
        layer = inputs.astype(np.float32)
        for matrix in (self.first, self.second):
            half = (layer @ matrix[:-1] + matrix[-1]) / 2
            layer = half + half * np.tanh(half)
        return layer

    def read(self, hidden: np.ndarray) -> np.ndarray:
        return hidden @ self.last[:-1] + self.last[-1]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.read(self.hidden(inputs))


@torch.enable_grad()
def _descend(weights: list[Tensor], x: Tensor, y: Tensor, batches: Tensor, loss: Loss) -> None:
    """Adam with cosine decay. It calls the kernel itself: `torch.optim` takes seconds to import."""
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    count = x.new_zeros(())
    w1, b1, w2, b2, w3, b3 = (weight.requires_grad_() for weight in weights)
    for step, rows in enumerate(batches):
        hidden = functional.silu(torch.addmm(b1, x.index_select(0, rows), w1))
        hidden = functional.silu(torch.addmm(b2, hidden, w2))
        error = loss(torch.addmm(b3, hidden, w3), y.index_select(0, rows))
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(error, weights)]
        count += 1
        with torch.no_grad():
            torch._fused_adam_(
                *(weights, gradients, means, squares, [], [count] * len(weights)),
                lr=LEARNING_RATE * (1 + math.cos(math.pi * step / len(batches))) / 2,
                amsgrad=False,
                maximize=False,
                beta1=0.9,
                beta2=0.99,
                eps=1e-8,
                weight_decay=0.0,
            )

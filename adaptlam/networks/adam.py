"""Adam's update, in one fused call. `torch.optim` would spend seconds importing the compiler."""

import torch
from torch import Tensor


def adam(
    weights: list[Tensor],
    gradients: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    count: Tensor,
    rate: float | Tensor,
    memory: float = 0.999,
) -> None:
    """The `count`-th step, in place. `means` and `squares` are its moments, and `memory` is β₂."""
    torch._fused_adam_(
        *(weights, gradients, means, squares, [], [count] * len(weights)),
        lr=rate,
        amsgrad=False,
        maximize=False,
        beta1=0.9,
        beta2=memory,
        eps=1e-8,
        weight_decay=0.0,
    )

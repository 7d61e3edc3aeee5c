"""The mean of a policy's weights over the last steps, which removes the jitter of the updates."""

import torch
from torch import nn


class PolicyAverage:
    def __init__(self, mean: nn.Module, current: nn.Module, first_step: int) -> None:
        """`mean` is a copy of `current`, and takes in its weights from step `first_step` on."""
        self._mean, self._current = list(mean.parameters()), list(current.parameters())
        self._first_step = first_step

    @torch.no_grad()
    def update(self, step: int) -> None:
        """To be called after the update of `step`, counted from 0."""
        if step >= self._first_step:
            torch._foreach_lerp_(self._mean, self._current, 1 / (step - self._first_step + 1))  # type: ignore[arg-type]

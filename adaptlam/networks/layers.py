"""Layers that hold K members' weights along a leading axis."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from adaptlam.networks.perceptron import perceptron


class Init:
    """Draws initial weights. A member's depend on its seed alone, not on the rest of the pack."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self.members = len(seeds)
        self._generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def uniform(self, shape: tuple[int, ...], bound: float) -> nn.Parameter:
        draws = torch.empty((self.members, *shape), dtype=torch.float32)
        for member, generator in zip(draws, self._generators, strict=True):
            member.uniform_(-bound, bound, generator=generator)
        return nn.Parameter(draws)

    def constant(self, shape: tuple[int, ...], value: float) -> nn.Parameter:
        return nn.Parameter(torch.full((self.members, *shape), value, dtype=torch.float32))


class Linear(nn.Module):
    def __init__(self, init: Init, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = init.uniform((inputs, outputs), bound)
        self.bias = init.uniform((1, outputs), bound)


class MLP(nn.Module):
    """ReLU layers. Layer norm bounds what a critic can claim for actions that the data lacks."""

    def __init__(
        self, init: Init, inputs: int, hidden: Sequence[int], outputs: int, layer_norm: bool
    ) -> None:
        super().__init__()
        self.layer_norm = layer_norm
        widths = [inputs, *hidden]
        self.hidden = nn.ModuleList(Linear(init, i, o) for i, o in pairwise(widths))
        self.last = Linear(init, widths[-1], outputs)

    def forward(self, x: Tensor, frozen: bool = False) -> Tensor:
        """With `frozen`, gradients reach `x` but not the weights."""
        layers: list[Any] = [*self.hidden, self.last]
        weights = [tensor for layer in layers for tensor in (layer.weight, layer.bias)]
        return perceptron(x, [w.detach() for w in weights] if frozen else weights, self.layer_norm)


class Conv(nn.Module):
    """One member's convolution at a time: `[B, in, H, W]` to `[B, out, H', W']`."""

    def __init__(
        self, init: Init, inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0
    ) -> None:
        super().__init__()
        fan_in = inputs * kernel * kernel
        # Stored channels last, the order in which the fast kernels read them.
        self.weight = init.uniform((outputs, kernel, kernel, inputs), math.sqrt(3 / fan_in))
        self.bias = init.constant((outputs,), 0.0)
        self.stride, self.padding = stride, padding

    def forward(self, x: Tensor, member: int) -> Tensor:
        weight = self.weight[member].permute(0, 3, 1, 2)
        return functional.conv2d(x, weight, self.bias[member], self.stride, self.padding)

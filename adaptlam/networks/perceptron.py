"""The forward and backward pass of K multilayer perceptrons, as one node of autograd.

Written out, the backward pass reuses its buffers and picks the fast layout for each product.
`weights` alternate a layer's matrix `[K, in, out]` and its bias `[K, 1, out]`.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# A CPU takes many samples in tiles, so that a layer finds the one before's outputs in the cache.
TILE_BYTES, MIN_TILE_ROWS = 3 * 2**19, 512
_EPSILON = 1e-5


def perceptron(x: Tensor, weights: Sequence[Tensor], layer_norm: bool) -> Tensor:
    """`[K, B, in]` to float32 `[K, B, out]`."""
    device = x.device.type
    if not x.is_meta and torch.is_autocast_enabled(device):
        # The last layer stays in float32: bfloat16 would round a Q of 100 by up to 0.25.
        low = torch.get_autocast_dtype(device)
        weights = [*(tensor.to(low) for tensor in weights[:-2]), *weights[-2:]]
        with torch.autocast(device, enabled=False):
            return perceptron(x.to(low), weights, layer_norm)
    if not torch.is_grad_enabled():
        return _forward(x, weights, layer_norm, None)
    rows = max(TILE_BYTES // max(bias.nbytes for bias in weights[1::2]), MIN_TILE_ROWS)
    if not x.is_cpu or x.shape[1] <= rows:
        return _Perceptron.apply(x, layer_norm, *weights)
    tiles = x.tensor_split(math.ceil(x.shape[1] / rows), dim=1)
    return torch.cat([_Perceptron.apply(tile, layer_norm, *weights) for tile in tiles], dim=1)


def _forward(
    x: Tensor, weights: Sequence[Tensor], layer_norm: bool, kept: list[Tensor] | None
) -> Tensor:
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        raw = torch.baddbmm(bias, x, matrix)
        if kept is not None:
            kept.append(x)
        x = raw
        if layer_norm:
            x, mean, scale = torch.native_layer_norm(raw, raw.shape[-1:], *_neutral(raw), _EPSILON)
            if kept is not None:
                kept += [raw, mean, scale]
        x = x.relu_()
    if kept is not None:
        kept.append(x)
    # Matrix libraries are several times faster with few rows than with few columns, and
    # reductions over actions vectorise when the samples are adjacent.
    return torch.baddbmm(weights[-1].mT, weights[-2].mT, x.float().mT).mT


def _neutral(x: Tensor) -> tuple[Tensor | None, Tensor | None]:
    """A gain and a shift that change nothing, with which the CPU's kernel is twice as fast."""
    return (x.new_ones(x.shape[-1]), x.new_zeros(x.shape[-1])) if x.is_cpu else (None, None)


class _Perceptron(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, layer_norm: bool, *weights: Tensor) -> Tensor:
        kept: list[Tensor] = []
        outputs = _forward(x, weights, layer_norm, kept)
        context.save_for_backward(*weights[::2], *kept)
        context.layer_norm, context.depth = layer_norm, len(weights) // 2
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved, (for_x, _, for_weights, *_) = context.saved_tensors, context.needs_input_grad
        (*matrices, last), kept = saved[: context.depth], list(saved[context.depth :])
        x, found = kept.pop(), []
        if for_weights:
            rows = gradient.mT.contiguous()
            found = [torch.bmm(rows, x.float()).mT, rows.sum(dim=-1)[:, None]]
        single = last.shape[-1] == 1
        gradient = gradient * last.mT if single else torch.bmm(gradient, last.mT.contiguous())
        gradient = gradient.to(x.dtype)
        for layer, matrix in reversed(list(enumerate(matrices))):
            torch.ops.aten.threshold_backward.grad_input(gradient, x, 0, grad_input=gradient)
            if context.layer_norm:
                scale, mean, raw = kept.pop(), kept.pop(), kept.pop()
                gradient, *_ = torch.ops.aten.native_layer_norm_backward.default(
                    gradient, raw, raw.shape[-1:], mean, scale, None, None, [True, False, False]
                )
            x = kept.pop()
            if for_weights:
                found[:0] = torch.bmm(x.mT, gradient), gradient.sum(dim=1, keepdim=True)
            if layer or for_x:
                gradient = torch.bmm(gradient, matrix.mT)
        return gradient if for_x else None, None, *(found or [None] * 2 * context.depth)

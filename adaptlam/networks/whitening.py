"""Images as whitened thumbnails: a fixed encoder that costs a fraction of a convolutional one.

Frames differ mostly by scene and only faintly by what moves in it. Whitening gives both the same
weight, so a small network can tell frames apart within a few thousand steps.
"""

import math

import numpy as np
import torch
from torch import Tensor

from adaptlam.data.transitions import Transitions

SIDE = 16
# About the variance of one grey level, so that rounding is not amplified into signal.
FLOOR = 1e-5
MAX_FRAMES = 8192


def thumbnail_size(shape: tuple[int, ...]) -> int:
    return math.prod(min(side, SIDE) for side in shape[:2]) * shape[2]


def thumbnails(images: Tensor) -> Tensor:
    """Bytes `[..., H, W, C]` to block means `[..., D]` in [0, 1]."""
    height, width, channels = images.shape[-3:]
    # Two products take a third of the time of PyTorch's pooling.
    down, across = (_averaging(side, images.device) for side in (height, width))
    colours = torch.eye(channels, dtype=down.dtype, device=images.device) / 255
    spread = (across.T[:, None, :, None] * colours[:, None]).reshape(width * channels, -1)
    return (down @ images.flatten(-2).float() @ spread).flatten(-2)


def _averaging(side: int, device: torch.device) -> Tensor:
    """`[blocks, side]`, with the blocks of adaptive pooling."""
    blocks = min(side, SIDE)
    block, pixel = torch.arange(blocks, device=device)[:, None], torch.arange(side, device=device)
    inside = (block * side < (pixel + 1) * blocks) & (pixel * blocks < (block + 1) * side)
    return inside.float() / inside.float().sum(dim=1, keepdim=True)


def moments(data: Transitions) -> tuple[np.ndarray, np.ndarray]:
    """Mean `[D]` and second moment `[D, D]` of the thumbnails of distinct frames."""
    distinct = np.unique(data.frame_index)
    chosen = distinct[:: math.ceil(len(distinct) / MAX_FRAMES)]
    pieces = np.array_split(chosen, math.ceil(len(chosen) / 128))
    small = torch.cat([thumbnails(torch.from_numpy(data.frames[p])) for p in pieces]).double()
    return small.mean(dim=0).numpy(), (small.T @ small / len(small)).numpy()


def matrix(mean: np.ndarray, second_moment: np.ndarray) -> Tensor:
    """The symmetric (ZCA) whitening matrix, which is unique and keeps pixels in their places."""
    covariance = torch.from_numpy(second_moment - np.outer(mean, mean))
    variances, axes = torch.linalg.eigh(covariance)
    return ((axes * (variances.clamp(min=0) + FLOOR).rsqrt()) @ axes.T).float()

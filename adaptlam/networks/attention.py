"""The learned encoder's network: it finds the agent in a frame, and describes what lies around it.

A network that sees absolute positions needs a separate lesson for each place, so it memorises
levels. This one pools its maps on a grid that follows the agent, fine nearby and coarse far off.
Its weights are one flat vector, which travels with the data and is saved in each policy.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from adaptlam.networks import whitening

SIDE, GRID = 64, 32
CHANNELS, MAPS = 16, 12
# The pooling grid's edges on each side of the agent, in cells of the maps.
EDGES = (1, 3, 5, 8, 14, 32)
BINS = 2 * len(EDGES) - 1
POOLED = MAPS * BINS**2
SHARPNESS = 4.0
# Principal components kept of the pooled maps, and of the thumbnail. The thumbnail's tell the
# scenes of the data apart, which the maps are too coarse for.
LOCAL, SCENE = 256, 128
SIZE = LOCAL + SCENE

Weights = Mapping[str, Tensor]


def shapes(image: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """Of the weights, in the order of the flat vector."""
    return {
        "first": (CHANNELS, image[2], 6, 6),
        "first_bias": (CHANNELS,),
        "second": (CHANNELS, CHANNELS),
        "second_bias": (CHANNELS,),
        "third": (1 + MAPS, CHANNELS),
        "third_bias": (1 + MAPS,),
        "rows": (GRID, 1),
        "columns": (1, GRID),
        "local": (LOCAL, POOLED),
        "local_bias": (LOCAL,),
        "scene": (SCENE, whitening.thumbnail_size(image)),
        "scene_bias": (SCENE,),
    }


def weight_count(image: tuple[int, ...]) -> int:
    return sum(map(math.prod, shapes(image).values()))


def encode(frames: Tensor, flat: Tensor) -> Tensor:
    """Bytes `[B, H, W, C]` to features `[B, SIZE]`."""
    named = shapes(frames.shape[1:])
    parts = flat.split([math.prod(shape) for shape in named.values()])
    w = {name: part.view(shape) for (name, shape), part in zip(named.items(), parts, strict=True)}
    pooled, _ = pool(first_layer(frames, w["first"], w["first_bias"]), w)
    local = functional.linear(pooled, w["local"], w["local_bias"])
    scene = functional.linear(whitening.thumbnails(frames), w["scene"], w["scene_bias"])
    return torch.cat([local, scene], dim=1)


def first_layer(frames: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """Bytes `[B, H, W, C]` to `[B, CHANNELS, GRID, GRID]`."""
    x = frames.permute(0, 3, 1, 2).float() / 255
    if tuple(frames.shape[1:3]) != (SIDE, SIDE):
        x = functional.interpolate(x, (SIDE, SIDE), mode="bilinear")
    return functional.conv2d(x, kernel, bias, stride=2, padding=2)


def pool(first: Tensor, w: Weights) -> tuple[Tensor, Tensor]:
    """The pooled maps `[B, POOLED]`, and the chances `[B, GRID, GRID]` of the agent's place."""
    x = first
    for name in ("second", "third"):
        x = functional.conv2d(x.relu(), w[name][..., None, None], w[f"{name}_bias"])
    x = x.permute(0, 2, 3, 1)
    logits = SHARPNESS * (x[..., 0] + w["rows"] + w["columns"])
    where = logits.flatten(1).softmax(dim=1).view(-1, GRID, GRID)
    # Rows and columns are pooled in turn, which is exact when the agent's place is certain.
    bins = _bins(first.device)
    down, across = ((where.sum(dim=axis) @ bins).view(-1, BINS, GRID) for axis in (2, 1))
    # Dropping the logits' channel last spares a copy of the maps.
    by_row = (down @ x.relu().flatten(2)).view(-1, BINS, GRID, 1 + MAPS)
    return (across[:, None] @ by_row)[..., 1:].flatten(1).log1p(), where


def _bins(device: torch.device) -> Tensor:
    """`[GRID, BINS · GRID]`: for each place of the agent, the places that fall in each bin."""
    edges = torch.tensor([*(-edge for edge in reversed(EDGES)), *EDGES], device=device)[:, None]
    places = torch.arange(GRID, device=device)
    apart = (places - places[:, None])[:, None]
    return ((edges[:-1] <= apart) & (apart < edges[1:])).flatten(1).float()

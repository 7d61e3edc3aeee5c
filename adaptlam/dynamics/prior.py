"""How far, and in what ways, a source is expected to be wrong.

In a controller's logs the past actions and changes move together, so with memory many corrections
fit alike, and most of them respond wrongly to another controller. Those that a wrong parameter
would cause are therefore preferred: another gain, time scale or dead time.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from adaptlam.dynamics.difference import Features
from adaptlam.dynamics.sizes import inverse
from adaptlam.dynamics.source import SourceModel

# The most that a group of features is expected to add: as a share of the source's own response if
# it is one of those ways, and otherwise of a usual change in the source.
OF_RESPONSE, OF_CHANGE = 0.3, 0.03
DELAYS = (-2, -1, 1, 2, 3)
OF_DELAY = 0.3
MAX_ROWS = 200


class Prior(NamedTuple):
    """For one column's difference, over G groups of W weights."""

    basis: np.ndarray
    """`[F, W]`: turns those into weights of the features."""
    groups: np.ndarray
    """`[G, W]`: 1 for the weights that are switched on and off together."""
    largest: np.ndarray
    """`[G]`: the most that each group is expected to add, in the column's units."""


def priors(features: Features, source: SourceModel, inputs: Tensor) -> list[Prior]:
    """For each of the `1 + D` effects, at the logged `inputs`."""
    groups, plant = features.groups, features.plant
    count, places = groups.shape[1], 1 + plant.action_places
    if not plant.layout.memory:
        return [Prior(np.eye(count), groups, np.full(len(groups), np.inf))] * (1 + plant.size)
    usual, found = source.predict(source.sample).std(dim=0).numpy().clip(1e-30), []
    for size, slopes in zip(usual, _slopes(features, source, inputs), strict=True):
        response = np.pad(slopes, (1, count - 1 - len(slopes))) / size
        ways = [[response]]
        for delay in (0, *DELAYS):
            later = np.pad(response[places], ((max(DELAYS),) * 2, (0, 0)))
            later = later[max(DELAYS) - delay :][: len(places)] - (delay != 0) * response[places]
            ways.append([np.bincount(p, x, count) for p, x in zip(places.T, later.T, strict=True)])
        widths = [len(way) for way in ways]
        # The ramps follow the logs' own range, and so are far too steep where that is narrow.
        is_ramp = groups[:, count - features.knots[0].numel() :].any(axis=1)
        shares = np.where(is_ramp, 0, OF_CHANGE)
        shares[0] = np.inf
        found.append(
            Prior(
                np.hstack([np.eye(count), np.concatenate(ways).T]),
                block_diag(groups, np.repeat(np.eye(len(ways)), widths, axis=1)),
                size * np.append(shares, [OF_RESPONSE] * 2 + [OF_DELAY] * len(DELAYS)),
            )
        )
    return found


def _slopes(features: Features, source: SourceModel, inputs: Tensor) -> np.ndarray:
    """`[1 + D, I]`: the source's mean slopes at the logs, in the features' units."""
    some = inputs[:: -(-len(inputs) // MAX_ROWS)].clone().requires_grad_()
    with torch.enable_grad():
        effects = source.forward(some).mean(dim=0)
        slopes = [torch.autograd.grad(x, some, retain_graph=True)[0].sum(dim=0) for x in effects]
    return torch.stack(slopes).numpy() * inverse(features.per_unit.numpy())

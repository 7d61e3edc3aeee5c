"""Dynamics-aware reward augmentation (Liu et al., 2022).

A source row's reward gains 0.1·Δ, where Δ = log P_target(s′|s, a) − log P_source(s′|s, a). By
Bayes' rule, Δ is the log odds that a row is the target's given (s, a, s′), less those given (s, a).
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from adaptlam.data.transitions import Transitions
from adaptlam.methods.scored import BATCH, HIDDEN, RowTable, Scored, arrivals, in_pieces, minimise
from adaptlam.networks.layers import MLP, Init

UPDATES, GAIN, MAX_LOG_RATIO = 5000, 0.1, 10.0
# On the classifiers' inputs while they train, so that they cannot memorise the target's few rows.
NOISE = 1.0


class DARA(Scored):
    name = "dara"

    def prepare(self, target: Transitions, source: Transitions) -> Transitions:
        return replace(source, rewards=source.rewards + GAIN * self.scores(target, source))

    def score(self, target: Transitions, source: Transitions) -> np.ndarray:
        pairs, changes = RowTable(self.pairs, target, source), RowTable(_changes, target, source)
        init, rng = Init([self.models.seed]), np.random.default_rng([self.models.seed, 0xDA])
        widths = pairs.width + changes.width, pairs.width
        classifiers = [MLP(init, width, HIDDEN, 1, layer_norm=False) for width in widths]
        is_target = (torch.arange(2 * BATCH) < BATCH).float().expand(2, -1)

        def inputs(data: Transitions, rows: np.ndarray) -> Tensor:
            return torch.hstack([pairs(data, rows), changes(data, rows)])

        def log_odds(x: Tensor) -> Tensor:
            """`[2, N]`: with s′, and without."""
            both = zip(classifiers, widths, strict=True)
            return torch.cat([net(x[None, :, :width])[..., 0] for net, width in both])

        def loss() -> Tensor:
            x = torch.vstack(
                [inputs(d, rng.integers(len(d), size=BATCH)) for d in (target, source)]
            )
            x += NOISE * torch.from_numpy(rng.standard_normal(x.shape, np.float32))
            return functional.binary_cross_entropy_with_logits(log_odds(x), is_target)

        minimise(loss, classifiers, UPDATES, len(target))
        found = in_pieces(lambda rows: torch.sub(*log_odds(inputs(source, rows))), len(source))
        return found.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)


def _changes(data: Transitions, rows: np.ndarray) -> np.ndarray:
    """s′ − s says what s′ does. Beside the spread of s′, the noise would hide a step's change."""
    return arrivals(data, rows) - data.frames[data.frame_index[rows]]

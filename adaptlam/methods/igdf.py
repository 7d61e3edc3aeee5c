"""Info-gap data filtering (Wen et al., 2024).

Encoders φ(s, a) and ψ(s′) learn to tell a target row's own s′ from next states of the source. The
source's rows with the highest cosine c between the two are kept, with the weight exp(c).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from adaptlam.data.transitions import Transitions
from adaptlam.methods import scored
from adaptlam.methods.scored import BATCH, HIDDEN, RowTable, Scored, arrivals
from adaptlam.networks.layers import MLP, Init

UPDATES, CODE_SIZE = 7000, 64


class IGDF(Scored):
    name = "igdf"
    kept_share = 0.75

    def prepare(self, target: Transitions, source: Transitions) -> Transitions:
        cosines = self.scores(target, source)
        return scored.best_rows(source, np.exp(cosines), cosines, self.kept_share)

    def score(self, target: Transitions, source: Transitions) -> np.ndarray:
        pairs, after = RowTable(self.pairs, target, source), RowTable(arrivals, target, source)
        init, rng = Init([self.models.seed]), np.random.default_rng([self.models.seed, 0x16])
        phi, psi = (MLP(init, t.width, HIDDEN, CODE_SIZE, layer_norm=False) for t in (pairs, after))
        # Each row's own next state comes first, and then the source's, which all rows share.
        is_own = (torch.arange(BATCH) == 0).float().expand(BATCH, -1)

        def loss() -> Tensor:
            rows = rng.integers(len(target), size=BATCH)
            foreign = after(source, rng.integers(len(source), size=BATCH - 1))
            codes = phi(pairs(target, rows)[None])[0]
            own, others = psi(torch.vstack([after(target, rows), foreign])[None])[0].split(BATCH)
            logits = torch.hstack([(codes * own).sum(dim=1, keepdim=True), codes @ others.T])
            return functional.binary_cross_entropy_with_logits(logits, is_own)

        def cosines(rows: np.ndarray) -> Tensor:
            codes = phi(pairs(source, rows)[None])[0], psi(after(source, rows)[None])[0]
            return functional.cosine_similarity(*codes)

        scored.minimise(loss, [phi, psi], UPDATES, len(target))
        return scored.in_pieces(cosines, len(source))


class StrictIGDF(IGDF):
    """Its authors advise this share for Hopper and HalfCheetah."""

    kept_share = 0.25

"""The filter of optimal transport data filtering (Lyu et al., 2025).

The source is transported onto the target, at a cost of 1 − cosine between rows (s, a, s′). The
rows that cost least are kept, with weights from 1/e to 1. The paper's other part, a term in the
actor's loss, is IQL's `behaviour_penalty`.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from adaptlam.data.transitions import Transitions
from adaptlam.methods import scored
from adaptlam.methods.scored import BATCH, RowTable, Scored, arrivals

KEPT_SHARE = 0.8
# The entropy's weight as a share of the mean cost, and Sinkhorn's most iterations.
BLUR, ITERATIONS = 0.05, 100
# Sinkhorn stops once this share of the mass is misplaced.
TOLERANCE = 1e-3
# The sides of the largest plan, which has 50 million cells.
SOURCE_ROWS, TARGET_ROWS = 10_000, 5000
# Where every row is alike, every cost is 0 but for rounding.
MIN_COST = 1e-4


class OTDF(Scored):
    name = "otdf"

    def prepare(self, target: Transitions, source: Transitions) -> Transitions:
        scores = self.scores(target, source)
        # The paper scales by a batch's lowest and highest score, which on average lie here.
        low, high = np.quantile(scores, [1 / (BATCH + 1), BATCH / (BATCH + 1)])
        behind = (high - scores.clip(low, high)) / max(high - low, MIN_COST)
        return scored.best_rows(source, np.exp(-behind), scores, KEPT_SHARE)

    def score(self, target: Transitions, source: Transitions) -> np.ndarray:
        """Minus the mean cost of moving each row.

        The paper solves a plan for every 10,000 rows. One plan, of a sample, gives the target's
        potentials, and those fix where any row goes: Sinkhorn's last step is a softmax over them.
        """
        # Here, since it takes seconds, and the method's name is checked in every job that has it.
        import ot

        table = RowTable(
            lambda d, at: np.hstack([self.pairs(d, at), arrivals(d, at)]), target, source
        )
        rng = np.random.default_rng([self.models.seed, 0x07])
        ends = functional.normalize(table(target, rng.permutation(len(target))[:TARGET_ROWS]))

        def costs(rows: np.ndarray) -> Tensor:
            return (functional.normalize(table(source, rows)) @ ends.T).neg_().add_(1)

        sample = costs(rng.permutation(len(source))[:SOURCE_ROWS])
        blur = BLUR * max(float(sample.mean()), MIN_COST)
        masses = (sample.new_full((side,), 1 / side) for side in sample.shape)
        # POT's error is the Euclidean norm over the target's rows.
        stopping = {"numItermax": ITERATIONS, "stopThr": TOLERANCE / len(ends) ** 0.5}
        potentials = ot.sinkhorn(
            *masses, sample, blur, method="sinkhorn_log", log=True, warn=False, **stopping
        )[1]["log_v"]

        def mean_costs(rows: np.ndarray) -> Tensor:
            cost = costs(rows)
            return torch.add(potentials, cost, alpha=-1 / blur).softmax(dim=1).mul_(cost).sum(dim=1)

        return -scored.in_pieces(mean_costs, len(source))

"""Bellman backups from a frozen pilot, and held-out regressions of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.errors import RunError
from adaptlam.learners import losses
from adaptlam.learners.algorithm import Algorithm, Batch, Blueprint
from adaptlam.learners.build import make_pack
from adaptlam.learners.nets import Critic
from adaptlam.learners.pack import Member, Pack
from adaptlam.spec import Spec

Tick = Callable[[int], None]
"""Called after each step with the number of members that took it."""

# The regressions are measuring instruments, so they keep their settings whatever the learner's.
_SETTINGS = {
    "gamma": 0.0,
    "learning_rate": 1e-3,
    "grad_clip": None,
    "scale_rewards": False,
}


def pilot_backups(pair: Pair, spec: Spec, steps: int, tick: Tick) -> tuple[np.ndarray, np.ndarray]:
    """y = r + γ(1 − terminated)·V(s') for target and source, with V from a fit at λ = 0.5."""
    pilot = make_pack(pair, [Member(0.5, spec.seed)], spec)
    pilot.train(steps, lambda: tick(1))
    if reason := pilot.divergence()[0]:
        raise RunError(f"The predictor's pilot diverged: {reason}. Lower --learning-rate.")

    def backups(data: Transitions) -> np.ndarray:
        values = pilot.values(data.frames)[0, data.next_frame_index]
        return data.rewards + spec.gamma * ~data.terminated * values.astype(np.float64)

    return backups(pair.target), backups(pair.source)


class Regression(Algorithm):
    """f(s, a) fitted to the rewards column."""

    def __init__(self, plan: Blueprint) -> None:
        super().__init__(plan)
        self.fit = Critic(plan.init, plan.shape)
        # Predictions come from averaged weights, so that Adam's jitter is not read as error.
        self.average = self.follower(self.fit)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"squared": losses.td(self.fit.q(batch.observations, batch.actions), batch.rewards)}


@dataclass(frozen=True)
class HeldOutFits:
    """At each target row: its backup, and predictions of it by fits that never saw it."""

    y: np.ndarray
    source: np.ndarray
    targets: list[np.ndarray]
    """One for each way of fitting the other target folds."""


def held_out_fits(
    pair: Pair,
    backups: tuple[np.ndarray, np.ndarray],
    fold: np.ndarray,
    spec: Spec,
    steps: int,
    tick: Tick,
) -> HeldOutFits:
    """The target is fitted both from scratch and starting from the source's fit.

    The first overstates ς, since the real learner also sees the source; the second understates it.
    """
    y = backups[0]
    centre = y.mean()
    spread = np.sqrt(np.mean([np.mean((part - centre) ** 2) for part in backups])) or 1.0
    target, source = (
        replace(data, rewards=((part - centre) / spread).astype(np.float32))
        for data, part in zip((pair.target, pair.source), backups, strict=True)
    )
    standard = Pair(target, source)
    # The average spans the last tenth of the steps.
    settings = spec.model_copy(update=_SETTINGS | {"target_rate": min(1, 10 / steps)})

    def fitted(pack: Pack) -> np.ndarray:
        assert isinstance(pack.algorithm, Regression)
        pack.train(steps, lambda: tick(len(pack)))
        return centre + spread * pack.q_values(pack.algorithm.average, target)

    on_source = Pack(standard, [Member(1.0, spec.seed)], settings, Regression)
    from_source = fitted(on_source)[0]

    folds = spec.folds
    members = [Member(0.0, spec.seed + 1 + k, np.flatnonzero(fold != k)) for k in range(folds)]
    on_target = Pack(standard, members + members, settings, Regression)
    on_target.adopt(range(folds, 2 * folds), on_source)
    from_target, rows = fitted(on_target), np.arange(len(y))
    return HeldOutFits(y, from_source, [from_target[start + fold, rows] for start in (0, folds)])

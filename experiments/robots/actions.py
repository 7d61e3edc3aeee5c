"""Correcting a source's actions and not its next states, after STC (arXiv 2602.05776).

It is an experiment, and not among the methods: see docs/results.md for what it gave.
"""

from dataclasses import replace

import numpy as np
import torch

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.network import Regression
from adaptlam.dynamics.sizes import inverse
from adaptlam.methods.base import Method

WIDTH, STEPS = 128, 3000


class CorrectedActions(Method):
    """A row takes the action that would have made its move in the target, where one is found."""

    def prepare(self, target: Transitions, source: Transitions) -> Transitions:
        rng = np.random.default_rng(self.models.seed)
        backward = Regression.fit(_moves(target), target.actions, WIDTH, STEPS, rng, "cpu")
        proposed = (
            backward(torch.tensor(_moves(source)))
            .numpy()
            .clip(*source.action_bounds)
            .astype(np.float32)
        )
        model = self.models.of_target(target, source)
        inputs = (model.plant.inputs(data) for data in (source, replace(source, actions=proposed)))
        old, new = (model.predict(x).numpy() for x in inputs)
        per_unit = inverse(model.plant.effect_scales(target)[1:])
        before, after = (
            np.square((x - model.plant.effects(source))[:, 1:] * per_unit).sum(1)
            for x in (old, new)
        )
        better = after < before
        return replace(
            source,
            actions=np.where(better[:, None], proposed, source.actions),
            rewards=source.rewards + (better * (new - old)[:, 0]).astype(np.float32),
        )


def _moves(data: Transitions) -> np.ndarray:
    seen = data.observations
    return np.hstack([seen, data.next_observations - seen], dtype=np.float64)

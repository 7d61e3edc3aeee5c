"""Correcting a source's actions and not its next states, after STC (arXiv 2602.05776).

It is an experiment, and not among the methods: see docs/results.md for what it gave.
"""

from dataclasses import replace

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.source import Regression, inverse
from adaptlam.dynamics.target import effect_scales
from adaptlam.methods.base import Method

WIDTH, STEPS = 128, 3000


class CorrectedActions(Method):
    """A row takes the action that would have made its move in the target, where one is found."""

    def prepare(self, target: Transitions, source: Transitions) -> Transitions:
        rng = np.random.default_rng(self.models.seed)
        backward = Regression.fit(_moves(target), target.actions, WIDTH, STEPS, rng, "cpu")
        proposed = backward(_moves(source)).effects.clip(*source.action_bounds).astype(np.float32)
        model, seen = self.models.of_target(target, source), source.observations
        old, new = (model.predict(seen, actions) for actions in (source.actions, proposed))
        per_unit = inverse(effect_scales(target)[1:])
        before, after = (
            np.square((found.next_observations - source.next_observations) * per_unit).sum(axis=1)
            for found in (old, new)
        )
        better = after < before
        return replace(
            source,
            actions=np.where(better[:, None], proposed, source.actions),
            rewards=source.rewards + (better * (new.rewards - old.rewards)).astype(np.float32),
        )


def _moves(data: Transitions) -> np.ndarray:
    seen = data.observations
    return np.hstack([seen, data.next_observations - seen], dtype=np.float64)

"""What the controller that made the logs earns, also where its episodes were cut short."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.source import inverse, spread
from adaptlam.scoring.assessment.ensemble import Act, Ensemble, Trajectories
from adaptlam.scoring.assessment.episodes import Episodes
from adaptlam.scoring.assessment.estimates import Estimate, mean_of, modelled
from adaptlam.scoring.assessment.trial import Trial

NEIGHBOURS, MOST_ROWS = 5, 2000
# The half-width for each step that an imitation plays, in standard deviations of a logged step.
PER_STEP_IMITATED = 0.25
LEAST_STEPS = 20


class Totals(NamedTuple):
    steps: np.ndarray
    """`[H, E]`, of the episodes that are played again."""
    total: Estimate


@dataclass(frozen=True)
class Baseline:
    target: Transitions
    ensemble: Ensemble
    every: Episodes
    played: Episodes
    """Those of them that policies are compared on."""

    def totals(self, logged: np.ndarray, along: Callable[[Trajectories], np.ndarray]) -> Totals:
        """Of a quantity that is `logged` `[N]` in the logs, and `along(paths)` in the model."""
        missing, steps = self.played.missing, self.played.by_step(logged)
        if not missing.any():
            # If some of the others were cut short, the rest of them are no fair sample.
            whole = self.played if self.every.missing.any() else self.every
            return Totals(steps, mean_of(whole.by_step(logged)))
        paths = self._rest.paths
        rest = self._rest.outcomes(_extended(along(paths), paths.alive, missing.max()), missing)
        for e, done in enumerate(self.played.lengths):
            steps[done : done + missing[e], e] = rest.fresh[: missing[e], e]
        imitated = float(PER_STEP_IMITATED * missing.mean() * logged.std())
        return Totals(steps, mean_of(steps)._replace(model=modelled(rest).model, other=imitated))

    @cached_property
    def _rest(self) -> Trial:
        """The first of the steps that the recording left out."""
        episodes, target = self.played, self.target
        last = episodes.first + episodes.lengths - 1
        steps = int(min(episodes.missing.max(), max(2 * episodes.lengths.max(), LEAST_STEPS)))
        starts = target.next_observations[last]
        return Trial.run(self.ensemble, imitation(target), starts, last, steps)


def _extended(values: np.ndarray, alive: np.ndarray, steps: int) -> np.ndarray:
    """`values` `[H, K, B]` with their second half repeated, while episodes end at the same rate."""
    half, parts = len(values) // 2, [values]
    survival = alive[-1] * inverse(alive[max(half - 1, 0)].clip(1e-12))
    while sum(map(len, parts)) < steps:
        parts.append(values[half:] * survival ** len(parts))
    return np.concatenate(parts)[:steps]


def imitation(target: Transitions) -> Act:
    """It acts as a nearby logged row did, moved along a linear fit if actions are continuous."""
    every, rng = -(-len(target) // MOST_ROWS), np.random.default_rng(0xC10)
    centre, per_unit = target.visited.mean(axis=0), inverse(spread(target.visited))
    x, actions = (target.observations[::every] - centre) * per_unit, target.actions[::every]
    tree, low, high = KDTree(x), actions.min(axis=0), actions.max(axis=0)
    slopes = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ (actions - actions.mean(axis=0)))

    def act(seen: np.ndarray) -> np.ndarray:
        here = (seen - centre) * per_unit
        near = tree.query(here, NEIGHBOURS)[1]
        rows = near[np.arange(len(seen)), rng.integers(NEIGHBOURS, size=len(seen))]
        if target.action_kind == "discrete":
            return actions[rows]
        return (actions[rows] + (here - x[rows]) @ slopes).clip(low, high)

    return act

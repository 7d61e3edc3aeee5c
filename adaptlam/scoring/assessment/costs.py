"""The cost of a step: as the source has it, adjusted to the target's rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.runs.assessment import Interval
from adaptlam.scoring.assessment.ensemble import Ensemble, Trajectories
from adaptlam.scoring.assessment.estimates import NORMAL, modelled
from adaptlam.scoring.assessment.trial import Trial

MOST_ROWS = 20_000
# A step is far from the logs where the model expects this many times its usual error.
FAR = 1.5
# How often a threshold is crossed depends on the tails of the noise, which are known only roughly.
RELATIVE = 0.2


@dataclass(frozen=True)
class CostModel:
    """Boosted trees, since costs such as alarms are thresholds."""

    ensemble: Ensemble
    given: Any
    """Fitted on the source, or None if that has no costs."""
    difference: Any
    trust: float
    """How much of the difference held-out rows bear out."""
    limits: tuple[float, float]
    """The least and the most that a step has cost."""
    error: float
    """The standard error of the mean cost of a step on held-out rows, with any bias."""

    @classmethod
    def fit(cls, ensemble: Ensemble, target: Transitions) -> "CostModel":
        assert target.costs is not None
        source, given, known, model = ensemble.source, None, target.costs, ensemble.members[0]
        x = _inputs(ensemble, target.observations, target.actions, model.arrivals(target))
        left = target.costs.astype(np.float64)
        if source.costs is not None:
            some = source.take(np.arange(0, len(source), -(-len(source) // MOST_ROWS)))
            seen = _inputs(ensemble, some.observations, some.actions, model.arrivals(some))
            given, known = _trees(seen, some.costs, 20), np.append(known, source.costs)
            x = np.column_stack([x, given.predict(x)])
            left -= x[:, -1]
        guess = np.zeros(len(x))
        for held in (ensemble.fold == k for k in np.unique(ensemble.fold)):
            guess[held] = _trees(x[~held], left[~held], 5).predict(x[held])
        trust = (
            np.clip(guess @ left / max(float(guess @ guess), 1e-30), 0, 1)
            if given is not None
            else 1
        )
        missed = left - trust * guess
        error = np.hypot(missed.mean(), missed.std() / np.sqrt(len(x)))
        limits = float(known.min()), float(known.max())
        return cls(ensemble, given, _trees(x, left, 5), float(trust), limits, float(error))

    def summary(self, trial: Trial, outside: float) -> tuple[float, Interval]:
        """An episode's cost and its interval, when `outside` of its steps are beyond all data."""
        paths, (least, most) = trial.paths, self.limits
        cost = modelled(trial.outcomes(self.along(paths)))
        if self.given is None:
            # Only the logs say what costs, so any step far from them may.
            outside += trial.count(paths.uncertainty > FAR)
        other = np.hypot(NORMAL * self.error * trial.count(), RELATIVE * cost.mean)
        low, high = cost._replace(other=float(other)).interval
        lowest = min(least, 0) * len(paths.alive)
        return cost.mean, (max(low, lowest), high + outside * ((most - least) or 1))

    def along(self, paths: Trajectories) -> np.ndarray:
        """`[H, K, B]`: each step's cost, times the chance that the episode reaches it."""
        before, after = paths.observations[:-1], paths.observations[1:]
        steps = (part.reshape(-1, *part.shape[3:]) for part in (before, paths.actions, after))
        x, costs = _inputs(self.ensemble, *steps), 0
        if self.given is not None:
            costs = self.given.predict(x)
            x = np.column_stack([x, costs])
        costs = costs + self.trust * self.difference.predict(x)
        return np.clip(costs, *self.limits).reshape(paths.alive.shape) * paths.alive


def _inputs(
    ensemble: Ensemble, before: np.ndarray, actions: np.ndarray, after: np.ndarray
) -> np.ndarray:
    return np.hstack([after, ensemble.members[0].source.inputs(before, actions)])


def _trees(x: np.ndarray, y: np.ndarray | None, leaf: int) -> Any:
    # It takes a second to import, which data with no costs should not pay.
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(
        learning_rate=0.35,
        max_iter=15,
        max_leaf_nodes=24,
        min_samples_leaf=leaf,
        early_stopping=False,
        random_state=0,
    ).fit(x, y)

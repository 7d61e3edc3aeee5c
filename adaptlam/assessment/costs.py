"""The cost of a step: by its formula, or as the source has it, adjusted to the target's rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from adaptlam.assessment.coverage import beyond_logs
from adaptlam.assessment.estimates import NORMAL, modelled
from adaptlam.assessment.simulation import Simulation
from adaptlam.data.formula import Formula, formula_of
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.model import PlantModel
from adaptlam.runs.assessment import Interval

MAX_ROWS = 20_000
# How often a threshold is crossed depends on the tails of the noise, which are known only roughly.
RELATIVE = 0.2


@dataclass(frozen=True)
class CostModel:
    """Boosted trees, since costs such as alarms are thresholds."""

    model: PlantModel
    limits: tuple[float, float]
    """The least and the most that a step has cost."""
    formula: Formula | None = None
    """With one, nothing is fitted."""
    given: Any = None
    """Fitted on the source, or None if that has no costs."""
    difference: Any = None
    shrinkage: float = 1
    """How much of the difference held-out rows bear out."""
    error: float = 0
    """The standard error of the mean cost of a step on held-out rows, with any bias."""

    @classmethod
    def fit(cls, model: PlantModel, source: Transitions) -> "CostModel":
        target, given = model.logs, None
        assert target.costs is not None
        known = np.append(target.costs, [] if source.costs is None else source.costs)
        limits = float(known.min()), float(known.max())
        if formula := formula_of("cost", model.plant.layout):
            return cls(model, limits, formula)
        x = np.hstack([model.arrivals, model.inputs])
        left = target.costs.astype(np.float64)
        if source.costs is not None:
            rows = np.arange(0, len(source), -(-len(source) // MAX_ROWS))
            inputs, some = model.plant.inputs(source, rows), source.take(rows)
            predicted = some.observations + model.source.predict(inputs)[:, 1:].numpy()
            after = np.where(some.next_known[:, None], some.next_observations, predicted)
            given = _trees(np.hstack([after, inputs]), some.costs, 20)
            x = np.column_stack([x, given.predict(x)])
            left -= x[:, -1]
        guess = np.zeros(len(x))
        for held in model.folds:
            guess[held] = _trees(x[~held], left[~held], 5).predict(x[held])
        shrinkage = (
            np.clip(guess @ left / max(float(guess @ guess), 1e-30), 0, 1)
            if given is not None
            else 1
        )
        missed = left - shrinkage * guess
        error = np.hypot(missed.mean(), missed.std() / np.sqrt(len(x)))
        return cls(model, limits, None, given, _trees(x, left, 5), float(shrinkage), float(error))

    def summary(self, simulation: Simulation, outside: float) -> tuple[float, Interval]:
        """An episode's cost and its interval, when `outside` of its steps are beyond all data."""
        paths, (least, most) = simulation.paths, self.limits
        cost = modelled(simulation.totals(self.along(simulation)))
        if self.given is None and not self.formula:
            # Only the logs say what costs, so any step beyond them may.
            outside += simulation.count(beyond_logs(self.model, paths.inputs))
        other = np.hypot(NORMAL * self.error * simulation.count(), RELATIVE * cost.mean)
        low, high = cost._replace(other=float(other)).interval
        lowest = min(least, 0) * len(paths.alive)
        return cost.mean, (max(low, lowest), high + outside * ((most - least) or 1))

    def along(self, simulation: Simulation) -> np.ndarray:
        """`[H, N]`: each step's cost, times the chance that the episode reaches it."""
        paths, costs = simulation.paths, 0
        if self.formula:
            return simulation.along(self.formula, self.model.plant)
        x = np.concatenate([paths.observations[1:], paths.inputs], axis=2).reshape(
            paths.alive.size, -1
        )
        if self.given is not None:
            costs = self.given.predict(x)
            x = np.column_stack([x, costs])
        costs = costs + self.shrinkage * self.difference.predict(x)
        return np.clip(costs, *self.limits).reshape(paths.alive.shape) * paths.alive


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

"""A model of the plant, made ready for a policy to be improved in it."""

import copy
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from adaptlam.data import splits
from adaptlam.data.formula import formula_of
from adaptlam.data.mixing import concatenate
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.columns import inverse, spread
from adaptlam.dynamics.episodes import Episodes
from adaptlam.dynamics.model import PlantModel, Trajectories
from adaptlam.dynamics.network import Regression
from adaptlam.dynamics.perturbations import Perturbations

SOURCE_ROWS = 12_000
MIN_STEPS, MAX_STEPS = 20, 120
# A step response has settled once it has made this share of its whole way.
SETTLED, STEP_SIZE, PROBES = 0.9, 0.05, 16
# The share of the data's steps that lie beyond each end of the range that rollouts keep to.
TAIL = 0.002


@dataclass(frozen=True, eq=False)
class Rehearsal:
    model: PlantModel
    """Its logged rows are followed by a sample of the source's, which give more starts."""
    perturbations: Perturbations
    episodes: Episodes
    """Of the logs."""
    starts: tuple[np.ndarray, ...]
    """Rows in the logs, rows in the source, and the first rows of episodes in either."""
    steps: int
    """Of a rollout."""
    safe: Tensor
    """`[2, D]`: the range of the data, within any limit at which the logs trip."""
    per_unit: Tensor
    """`[D]`: one over each predicted column's spread, and 0 for a disturbance."""
    reward_floor: float
    """Rewards count from here, so that a trip never pays."""
    reward_spread: float
    fitted_cost: Regression | None

    @classmethod
    def of(cls, perturbations: Perturbations, source: Transitions, horizon: int) -> Self:
        own, plant = perturbations.model, perturbations.model.plant
        sample = splits.at_most(source, SOURCE_ROWS, own.source.seed)
        model, count = own.with_source_rows(sample), len(own.logs)
        both, rows = model.logs, np.arange(len(model.logs))
        firsts = np.flatnonzero(both.history.elapsed[both.history.places] == 0)
        after = model.arrivals.numpy()[~both.terminated]
        safe = np.quantile(after, [TAIL, 1 - TAIL], axis=0)
        safe = np.stack([np.minimum(safe[0], own.logs.visited.min(axis=0)), np.maximum(safe[1], own.logs.visited.max(axis=0))])
        for limit in own.endings.limits:
            upper = int(limit.side > 0)
            safe[upper, limit.column] = (max, min)[upper](safe[upper, limit.column], limit.level)
        return cls(
            model=model,
            perturbations=perturbations,
            episodes=Episodes.of(own.logs, horizon),
            starts=(rows[:count], rows[count:], firsts if len(firsts) else rows),
            steps=min(settling_steps(own), horizon),
            safe=torch.tensor(safe),
            per_unit=torch.tensor(inverse(spread(after)) * plant.predicted),
            reward_floor=min(float(np.quantile(both.rewards, TAIL)), 0),
            reward_spread=float(own.logs.rewards.std() or both.rewards.std() or 1),
            fitted_cost=_fit_cost(model),
        )

    def costs(self, paths: Trajectories[Tensor]) -> Tensor:
        """`[H, N]`, with a slope even where the cost is a threshold."""
        inputs, after = paths.inputs.flatten(0, 1), paths.observations[1:].flatten(0, 1)
        if formula := formula_of("cost", self.model.plant.layout):
            return self.model.plant.evaluate(formula, inputs, after).view_as(paths.alive)
        assert self.fitted_cost
        return self.fitted_cost(_costed(self.model, inputs, after)).view_as(paths.alive)

    def to(self, device: torch.device) -> Self:
        if device.type == "cpu":
            return self
        # These are worked out with NumPy, so they must be there before the move.
        assert self.model.residuals is not None and self.model.dither is not None
        return _moved(self, device)


def settling_steps(model: PlantModel) -> int:
    """How long the slowest column takes to follow a step in any action, within the limits."""
    plant, logs = model.plant, model.logs
    count, rows = plant.layout.action_size, np.linspace(0, len(logs) - 1, PROBES).astype(int)
    steps = STEP_SIZE * np.vstack([np.zeros(count), np.diag(model.source.forward.scale[plant.actions])])
    held = torch.tensor((logs.actions[rows] + steps[:, None]).reshape(-1, count))
    paths = model.roll_out(lambda _: held, model.reset(np.tile(rows, 1 + count)), 2 * MAX_STEPS, False)
    seen = paths.observations.unflatten(1, (1 + count, PROBES))
    responses = plant.layout.change(seen[:, :1], seen[:, 1:]).numpy()
    columns = [measured for measured, _ in plant.layout.setpoints] or plant.predicted
    way = np.abs(np.diff(responses[..., columns], axis=0)).cumsum(axis=0)
    settled = np.median((way < SETTLED * way[-1]).sum(axis=0), axis=1).max()
    return int(np.clip(2 * settled, MIN_STEPS, MAX_STEPS))


def _costed(model: PlantModel, inputs: Tensor, after: Tensor) -> Tensor:
    return torch.cat([after, inputs[:, : model.plant.actions.stop]], dim=1)


def _fit_cost(model: PlantModel) -> Regression | None:
    """For a cost that is a column. It learns from the source's rows too, if they have one."""
    costs = model.logs.costs
    if costs is None or model.plant.layout.cost:
        return None
    known = np.isfinite(costs)
    x = _costed(model, model.inputs, model.arrivals).numpy()[known]
    return Regression.fit(x, costs[known, None], 32, 500, np.random.default_rng(0), "cpu")


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    if isinstance(value, tuple):
        parts = [_moved(part, device) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    if is_dataclass(value):
        value = copy.copy(value)
        vars(value).update({name: _moved(part, device) for name, part in vars(value).items()})
    return value

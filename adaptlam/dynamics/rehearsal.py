"""A model of the plant, made ready for a policy to be improved in it."""

import copy
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from adaptlam.data import splits
from adaptlam.data.formula import formula_of
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.episodes import Episodes
from adaptlam.dynamics.model import PlantModel, Trajectories
from adaptlam.dynamics.network import Regression
from adaptlam.dynamics.perturbations import Perturbations
from adaptlam.dynamics.responses import settling_steps
from adaptlam.dynamics.sizes import extent, inverse, spread

SOURCE_ROWS = 12_000
# Rollouts may go this share of the data's range beyond it.
MARGIN = 0.25
# In widths of the logged range. No verdict could be given on an action that goes much further.
BEYOND_LOGS = 0.5
# The share of the data's rewards that lie below the floor.
TAIL = 0.002
# A model is used unless the clone earns this many spreads of a logged reward less a step in it.
MAX_SHORTFALL = 0.75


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
    tried: Tensor
    """`[2, A]`: the actions that the logs vouch for, which reach a little beyond their range."""
    per_range: Tensor
    """`[A]`: one over the width of that, and 0 for an action that the logs never moved."""
    per_unit: Tensor
    """`[D]`: one over each predicted column's spread, and 0 for a disturbance."""
    reward_floor: float
    """What a step after a trip earns. It is as bad as any step, so that a trip never pays."""
    reward_spread: float
    cost_limit: float | None
    """On the mean cost of a step."""
    cost_spread: float
    fitted_cost: Regression | None

    @classmethod
    def of(
        cls,
        perturbations: Perturbations,
        source: Transitions,
        horizon: int,
        max_cost: float | None = None,
    ) -> Self:
        own, plant = perturbations.model, perturbations.model.plant
        sample = splits.at_most(source, SOURCE_ROWS, own.source.seed)
        model, count = own.with_source_rows(sample), len(own.logs)
        both, rows = model.logs, np.arange(len(model.logs))
        firsts = np.flatnonzero(both.history.elapsed[both.history.places] == 0)
        after, done = model.arrivals.numpy()[~both.terminated], own.logs.actions
        # The real plant may settle where neither a biased source nor a few episodes have been.
        margin = MARGIN * np.array([[-1], [1]]) * np.ptp(after, axis=0)
        safe = extent(after) + margin
        stops = own.source.saturation.isfinite() | torch.tensor(own.columns.steps > 0)
        wider = own.columns.bounds + 2 * torch.tensor(margin) * ~stops
        model = replace(model, columns=replace(own.columns, bounds=wider))
        tried = extent(done) + BEYOND_LOGS * np.array([[-1], [1]]) * np.ptp(done, axis=0)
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
            tried=torch.tensor(tried),
            per_range=torch.tensor(inverse(np.ptp(tried, axis=0))),
            per_unit=torch.tensor(inverse(spread(after)) * plant.predicted),
            reward_floor=min(float(np.quantile(both.rewards, TAIL)), 0),
            reward_spread=float(own.logs.rewards.std() or both.rewards.std() or 1),
            cost_limit=None if max_cost is None else max_cost / horizon,
            cost_spread=1 if both.costs is None else float(np.nanstd(both.costs)) or 1,
            fitted_cost=None if max_cost is None else _fit_cost(model),
        )

    @property
    def logged_reward(self) -> float:
        """For a step of the logged episodes, as `rewards` counts it."""
        episodes, logs = self.episodes, self.model.logs
        above = episodes.by_step(logs.rewards - self.reward_floor).sum()
        return self.reward_floor + above / (episodes.horizon - episodes.missing).sum()

    def rewards(self, paths: Trajectories[Tensor]) -> Tensor:
        """`[H, N]`"""
        return self.reward_floor + (paths.rewards - self.reward_floor) * paths.alive

    def costs(self, paths: Trajectories[Tensor], members: int) -> Tensor:
        """`[H, N]`, of the episodes of some members, one after another."""
        formula, found = formula_of("cost", self.model.plant.layout), []
        # The slope of a threshold is scaled to the steps at hand, so members go one by one.
        parts = (x.chunk(members, 1) for x in (paths.inputs, paths.observations[1:]))
        for both in zip(*parts, strict=True):
            inputs, after = (x.flatten(0, 1) for x in both)
            if formula:
                found.append(self.model.plant.evaluate(formula, inputs, after))
            else:
                assert self.fitted_cost
                found.append(self.fitted_cost(_costed(self.model, inputs, after)))
        return torch.cat([costs.view(len(paths.alive), -1) for costs in found], dim=1)

    def to(self, device: torch.device) -> Self:
        if device.type == "cpu":
            return self
        # These are worked out with NumPy, so they must be there before the move.
        assert self.model.residuals is not None and self.model.dither is not None
        return _moved(self, device)


def _costed(model: PlantModel, inputs: Tensor, after: Tensor) -> Tensor:
    return torch.cat([after, inputs[:, : model.plant.actions.stop]], dim=1)


def _fit_cost(model: PlantModel) -> Regression | None:
    """For a cost that is a column. It learns from the source's rows too, if they have one."""
    costs = model.logs.costs
    if costs is None or model.plant.layout.cost:
        return None
    known = np.isfinite(costs)
    x = _costed(model, model.inputs, model.arrivals).numpy()[known]
    y = costs[known, None].astype(np.float64)
    return Regression.fit(x, y, 32, 500, np.random.default_rng(0), "cpu")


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

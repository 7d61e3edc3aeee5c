"""From a job's search settings to a tuner, and the points at which it starts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import cycle, zip_longest
from typing import TYPE_CHECKING

import numpy as np

from adaptlam.jobs.trials import grid_of
from adaptlam.runs.trials import point_of
from adaptlam.settings.candidate import PLAIN, Candidate
from adaptlam.settings.groups import SearchSettings
from adaptlam.settings.searchable import SEARCHABLE
from adaptlam.settings.spec import Spec
from tuners.history import Point
from tuners.strategy import Strategy, evenly_spaced

if TYPE_CHECKING:
    from tuners.bayesian import Space

# With pruning, trials are also scored after these shares of their steps.
PRUNING_CHECKS = (0.4,)
# How far from the prediction a warm start's next two trials lie.
WARM_STEP = 0.25
# With several methods, each opens at these λ in turn. The ends are left to the model of the scores.
OPENING_PER_METHOD = (0.5, 0.9, 0.1)


def checks(settings: SearchSettings) -> tuple[float, ...]:
    """The shares of its steps after which a trial is scored, besides at its end."""
    if settings.population:
        return tuple(g / settings.generations for g in range(1, settings.generations))
    return PRUNING_CHECKS if settings.prune else ()


@dataclass(frozen=True)
class SearchSpace:
    spec: Spec
    hint: Mapping[str, Candidate] = field(default_factory=dict)
    """For a warm start: the predicted candidate of each method."""

    def others(self) -> "Space":
        """What is searched besides λ."""
        from tuners.bayesian import Choice, Range

        spec = self.spec
        space: dict[str, Range | Choice] = {
            name: Range(*ends, SEARCHABLE[name].log, getattr(spec, name))
            for name, ends in spec.also_search.items()
        }
        return space | ({"method": Choice(spec.method)} if self._names_method else {})

    def strategy(self, candidates_per_pack: int) -> tuple[Strategy, int]:
        """A grid or Optuna, and the most candidates that it tries."""
        from tuners.bayesian import Bayesian

        spec = self.spec
        if spec.tuner == "grid":
            lambdas = evenly_spaced(spec.trials) if spec.trials else spec.grid
            # At λ = 0 the method makes no difference.
            grid = [
                Candidate(x, m) for m in spec.method for x in lambdas if x or m == spec.method[0]
            ]
            return grid_of(grid, candidates_per_pack, self._names_method), len(grid)
        limits = spec.prune, spec.time_budget or math.inf
        start = self._opening(), self.others()
        return Bayesian(
            spec.trial_count, spec.seed, spec.sampler, *start, *limits
        ), spec.trial_count

    def initial_members(self) -> list[Point]:
        """The methods take turns. Each one's members are the middles of equal parts of a range."""
        turns = [method for method, _ in zip(cycle(self.spec.method), range(self.spec.trial_count))]
        points = []
        for method in dict.fromkeys(turns):
            count = turns.count(method)
            low, high = (min(near := self._around(method)), max(near)) if self.hint else (0, 1)
            values = low + (high - low) * (np.arange(count) + 0.5) / count
            points += [self._point(round(float(value), 4), method) for value in values]
        return points

    def _opening(self) -> list[Point] | None:
        """None leaves it to the tuner."""
        spec = self.spec
        if not self.hint and spec.sampler == "random":
            return []
        if not self.hint and len(spec.method) == 1:
            return None
        by_method = [
            [self._point(lam, m) for lam in (self._around(m) if self.hint else OPENING_PER_METHOD)]
            for m in spec.method
        ]
        return [point for turn in zip_longest(*by_method) for point in turn if point]

    def _point(self, lam: float, method: str) -> Point:
        return point_of(Candidate(lam, method), self._names_method)

    @property
    def _names_method(self) -> bool:
        return self.spec.method != (PLAIN,)

    def _around(self, method: str) -> list[float]:
        """The prediction, then a value on each side of it; two on one side near an end."""
        centre = round(self.hint[method].lam, 2)
        steps = (WARM_STEP, -WARM_STEP, 2 * WARM_STEP, -2 * WARM_STEP)
        others = [round(min(max(centre + step, 0.05), 1), 2) for step in steps]
        return [centre, *[value for value in others if abs(value - centre) >= WARM_STEP / 2][:2]]

"""From a spec's search settings to a tuner."""

import math

import numpy as np

from adaptlam.runs.results import Calibration
from adaptlam.settings.searchable import SEARCHABLE
from adaptlam.settings.spec import Spec
from tuners.bayesian import Bayesian, Range
from tuners.strategy import Grid, Strategy, evenly_spaced

# With pruning, trials are also scored after these shares of their steps.
PRUNING_CHECKS = (0.4,)
# How far from the prediction a warm start's next two trials lie.
WARM_STEP = 0.25


def checks(spec: Spec) -> tuple[float, ...]:
    """The shares of its steps after which a trial is scored, besides at its end."""
    if spec.population:
        return tuple(g / spec.generations for g in range(1, spec.generations))
    return PRUNING_CHECKS if spec.prune else ()


def other_ranges(spec: Spec) -> dict[str, Range]:
    return {
        name: Range(*ends, SEARCHABLE[name].log, getattr(spec, name))
        for name, ends in spec.also_search.items()
    }


def strategy(spec: Spec, hint: Calibration | None, lambdas_per_pack: int) -> Strategy:
    if spec.tuner == "grid":
        return Grid(evenly_spaced(spec.trials) if spec.trials else spec.grid, lambdas_per_pack)
    return Bayesian(
        spec.trial_count,
        spec.seed,
        spec.sampler,
        opening=_around(hint.lam) if hint else [] if spec.sampler == "random" else None,
        others=other_ranges(spec),
        prune=spec.prune,
        seconds=spec.time_budget or math.inf,
    )


def founders(spec: Spec, hint: Calibration | None) -> list[float]:
    """Where a population starts: the middles of equal parts of the range."""
    count = spec.trial_count
    low, high = (min(near := _around(hint.lam)), max(near)) if hint else (0, 1)
    values = low + (high - low) * (np.arange(count) + 0.5) / count
    return [round(float(value), 4) for value in values]


def _around(lam: float) -> list[float]:
    """The prediction, then a value on each side of it; two on one side when it is near an end."""
    centre = round(lam, 2)
    steps = (WARM_STEP, -WARM_STEP, 2 * WARM_STEP, -2 * WARM_STEP)
    others = [round(min(max(centre + step, 0.05), 1), 2) for step in steps]
    return [centre, *[value for value in others if abs(value - centre) >= WARM_STEP / 2][:2]]

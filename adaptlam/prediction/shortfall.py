"""A second estimate of λ for tables, from the return lost in a model of the target.

TD error counts every difference between the domains, also those that change no decision. Lost
return counts only those that do.
"""

import math

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.prediction.table_model import Moves, TableModel
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training.pack import Member
from adaptlam.training.tabular import TabularPack

# Closer near the ends, where a dataset goes from filling the other's holes to having no weight.
TABLE_LAMBDAS = np.array([0, 0.01, 0.03, 0.06, *np.arange(1, 10) / 10, 0.95, 0.99, 1])
TABLE_HORIZONS = 6
# Iterations × (pairs + distinct moves), which is what the time grows with. Fitting the model
# counts as `FITTING_WORK` iterations.
MAX_TABLE_WORK, FITTING_WORK = 35_000_000, 100
# The share of the curve's range that a λ must gain for each unit of distance from the formula's.
DEPARTURE_COST = 0.03


def table_shortfall_lambda(
    pair: Pair, settings: LearnerSettings, steps: int, formula: float
) -> float | None:
    """The λ whose table, iterated at most `steps` times, loses least in a model of the target.

    `formula` is Corollary 2's λ, which settles near ties. None if the table would take too long.
    """
    layout, horizon = pair.layout, math.ceil(TABLE_HORIZONS / (1 - settings.gamma))
    target, source = (Moves(data, layout) for data in (pair.target, pair.source))
    steps = min(steps, horizon)
    size = target.shape[0] + len(target.counts) + len(source.counts)
    if (steps + FITTING_WORK) * size > MAX_TABLE_WORK:
        return None
    pack = TabularPack(pair, [Member(lam, 0) for lam in TABLE_LAMBDAS], settings)
    pack.train(steps)
    returns = TableModel(pair, target, source).returns(pack.greedy(), settings.gamma, steps)
    if (extent := np.ptp(returns)) <= 1e-9 * np.abs(returns).max():
        return formula
    # A λ next to a sharp drop is a worse bet than one among good neighbours.
    smoothed = np.convolve(np.pad(returns, 1, "edge"), np.array([1, 4, 1]) / 6, "valid")
    merit = smoothed / extent - DEPARTURE_COST * np.abs(TABLE_LAMBDAS - formula)
    return float(TABLE_LAMBDAS[merit.argmax()])

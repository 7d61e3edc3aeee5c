"""A second estimate of λ for the calibration, from the return lost in a model of the target.

TD error counts every difference between the domains, also those that change no decision. Lost
return counts only those that do.
"""

import math

import numpy as np

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.dynamics.linear import Dynamics
from adaptlam.prediction.table_model import Moves, TableModel
from adaptlam.prediction.theory.bounds import optimal_lambda
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training.networks.moments import divisor
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import Actors
from adaptlam.training.tabular import TabularPack

RESAMPLES, EPISODES, HORIZONS, LONGEST = 6, 30, 3, 400
MOST_ROWS = 8000
MOST_LANDMARKS = 4000

# Closer near the ends, where a dataset goes from filling the other's holes to having no weight.
TABLE_LAMBDAS = np.array([0, 0.01, 0.03, 0.06, *np.arange(1, 10) / 10, 0.95, 0.99, 1])
TABLE_HORIZONS = 6
# Iterations × (pairs + distinct moves), which is what the time grows with. Fitting the model
# counts as `FITTING_WORK` iterations.
MOST_TABLE_WORK, FITTING_WORK = 35_000_000, 100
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
    if (steps + FITTING_WORK) * size > MOST_TABLE_WORK:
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


def shortfall_lambda(pair: Pair, pilots: Actors, gamma: float, folds: int) -> float:
    """Corollary 2's ratio, with what the pilots at λ = 0 and λ = 1 lose in place of ς and ξ.

    `pilots` run from λ = 0 to λ = 1. Resampling draws a doubtful answer toward the middle.
    """
    pair = pair.replacing(*(splits.at_most(d, MOST_ROWS, 0) for d in (pair.target, pair.source)))
    steps = min(round(HORIZONS / (1 - gamma)), LONGEST)
    returns = modelled_returns(pair, splits.split(pair.target, folds, 0)[0], pilots, steps)
    lost = returns.max(axis=0) - returns
    return float(optimal_lambda(lost[0], lost[-1]).mean())


def modelled_returns(pair: Pair, groups: np.ndarray, policies: Actors, steps: int) -> np.ndarray:
    """Mean returns `[K, resamples]`, with a model for each resample of the target's groups."""
    rng, model, both = np.random.default_rng(0), Dynamics(pair), (pair.target, pair.source)
    corrections = [model.correction(splits.resample(groups, rng)) for _ in range(RESAMPLES)]
    weights = model.source_weights + np.stack(corrections)
    rewards = np.concatenate([data.rewards for data in both])
    reached = np.concatenate([model.arrivals(data) for data in both])
    endings = _Endings(reached, np.concatenate([data.terminated for data in both]), rng)
    low, high = reached.min(axis=0), reached.max(axis=0)

    shape = len(policies), RESAMPLES, EPISODES
    starts = pair.target.first_observations()
    at = np.broadcast_to(rng.choice(starts, shape[1:]), (*shape, starts.shape[1]))
    returns, alive = np.zeros(shape), np.ones(shape, dtype=bool)
    for _ in range(steps):
        flat = at.reshape(-1, at.shape[-1]).astype(np.float32)
        actions = np.concatenate(policies.act(flat.reshape(len(policies), -1, flat.shape[1])))
        # The policies meet the same noise, which pairs their returns.
        effects = model.basis.at(flat, actions).reshape(*shape, -1) @ weights
        effects += rng.choice(model.noise, shape[1:])
        returns += alive * effects[..., 0].clip(rewards.min(), rewards.max())
        at = (at + effects[..., 1:]).clip(low, high)
        alive[alive] = ~endings.at(at[alive])
    return returns.mean(axis=-1)


class _Endings:
    """An episode ends where the nearest recorded step ended one."""

    def __init__(self, reached: np.ndarray, ended: np.ndarray, rng: np.random.Generator) -> None:
        kept = rng.permutation(len(reached))[: MOST_LANDMARKS if ended.any() else 1]
        self._mean = reached.mean(axis=0)
        self._spread = divisor(self._mean, reached.std(axis=0))
        self._points, self._ended = self._scaled(reached[kept]), ended[kept]
        self._half_squares = np.square(self._points).sum(axis=1) / 2

    def at(self, observations: np.ndarray) -> np.ndarray:
        nearness = self._scaled(observations) @ self._points.T - self._half_squares
        return self._ended[nearness.argmax(axis=1)]

    def _scaled(self, observations: np.ndarray) -> np.ndarray:
        return ((observations - self._mean) / self._spread).astype(np.float32)

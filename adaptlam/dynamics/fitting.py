"""Fitting a `PlantModel` to the logs: one step at a time, and then over several."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from adaptlam.data import splits
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.columns import Columns, censoring
from adaptlam.dynamics.difference import ColumnMisses, Features, fit_difference
from adaptlam.dynamics.endings import Endings
from adaptlam.dynamics.model import PlantModel
from adaptlam.dynamics.network import minimise
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.prior import priors
from adaptlam.dynamics.reward import Logged, Reward
from adaptlam.dynamics.sizes import extent, inverse
from adaptlam.dynamics.source import SourceModel

MIN_TARGET_ROWS, MAX_TARGET_ROWS = 10, 20_000
# A difference below this share of a column's usual change is not worth fitting.
NEGLIGIBLE = 0.01
# Past any dead time. Longer replays of an unstable plant diverge however good the model is.
STEPS_AHEAD, MAX_STARTS = 5, 100
# The fit over several steps is kept if it cuts their held-out squared error to this share.
REFINING_STEPS, REFINED_ERROR = 15, 0.9
# It holds a covariance of the weights for each member and column. Wider models go without it.
MAX_REFINING_BYTES = 2**28


def fit_model(
    plant: Plant, source: SourceModel, logs: Transitions, folds: int = 5, half: int | None = None
) -> PlantModel:
    """The folds are those of `splits.split`, or blocks of rows where the logs are too short.

    With a `half`, nothing is fitted on the other one, whose episodes can still be replayed.
    """
    # The other half's source has the next seed, and both must take the same sample to halve.
    seed = source.seed - (half or 0)
    logs = splits.at_most(logs, MAX_TARGET_ROWS, seed)
    if len(logs) < folds * splits.MIN_ROWS_PER_FOLD:
        held_out = 1 + np.arange(len(logs)) * min(folds, len(logs)) // len(logs)
    else:
        held_out = 1 + splits.split(logs, folds, seed)[1]
    fitted, inputs = held_out != np.arange(1 + held_out.max())[:, None], plant.inputs(logs)
    fitted &= splits.half(logs, half)
    features, given = Features.fit(plant, source, inputs), source.forward(inputs)
    x = features(inputs)
    left = plant.effects(logs) - given.numpy()
    weights = _fit_moves(features, source, logs, x.numpy(), left, fitted)

    # Rewards and endings depend on where a step arrives, so an unknown arrival is predicted.
    predicted = plant.layout.wrapped(inputs[:, : plant.size] + (given + x @ weights[0].T)[:, 1:])
    arrivals = np.where(logs.next_known[:, None], logs.next_observations, predicted.numpy())
    frames = np.vstack([source.sample[:, : plant.size].numpy(), logs.visited])
    after, rewards = torch.tensor(arrivals), torch.tensor(logs.rewards, dtype=torch.float64)
    logged = Logged(inputs, after, rewards, torch.tensor(held_out)).take(torch.tensor(fitted[0]))
    return PlantModel(
        source=source,
        features=features,
        logs=logs,
        held_out=held_out,
        weights=weights,
        # Those arrivals must be within the bounds, or a rollout would stop short of every trip.
        columns=Columns.of(
            frames * plant.predicted, extent(np.vstack([source.bounds, frames, arrivals]))
        ),
        reward=None if plant.reward else Reward.fit(source, logged, len(fitted)),
        endings=fit_endings(source, logs, after, fitted[0]),
        arrivals=after,
    )


def fit_endings(source: SourceModel, logs: Transitions, after: Tensor, rows: np.ndarray) -> Endings:
    """On the logged `rows` `[N]` that are marked."""
    # At the time limit, the flag does not say whether the plant would have tripped too.
    told = rows & (logs.tripped | ~logs.terminated)
    return Endings.fit(source, after[told], logs.tripped[told])


def _fit_moves(
    features: Features,
    source: SourceModel,
    logs: Transitions,
    x: np.ndarray,
    left: np.ndarray,
    fitted: np.ndarray,
) -> Tensor:
    """`[M, 1 + D, F]`, with each member on its `fitted` rows `[M, N]`. The reward's stay 0."""
    plant, weights = features.plant, np.zeros((len(fitted), left.shape[1], x.shape[1]))
    sides = censoring(logs.next_observations, logs.next_known, source.saturation.numpy())
    expected = priors(features, source, plant.inputs(logs))
    for member, rows in enumerate(map(np.flatnonzero, fitted)):
        follows = ~logs.starts_episode[rows] & (np.diff(rows, prepend=-2) == 1)
        own = x[rows]
        gram, negligible = own.T @ own, NEGLIGIBLE * plant.effect_scales(logs.take(rows))
        for k in 1 + np.flatnonzero(plant.predicted):
            basis, groups, largest = expected[k]
            column = ColumnMisses(left[rows, k], sides[rows, k], follows, negligible[k])
            found = fit_difference(own @ basis, basis.T @ gram @ basis, groups, largest, column)
            weights[member, k] = basis @ found
    return torch.tensor(weights)


def known_ahead(model: PlantModel) -> np.ndarray:
    """`[N]`: how many known moves from each logged row on are in its episode and its fold."""
    logs = model.logs
    breaks = (np.diff(logs.episode_ids) != 0) | (np.diff(model.held_out) != 0)
    stops, rows = np.append(np.flatnonzero(breaks), len(breaks)) + 1, np.arange(len(logs))
    stop = stops[np.searchsorted(stops, rows, side="right")]
    return stop - rows - ~logs.next_known[stop - 1]


def stretches(model: PlantModel) -> tuple[np.ndarray, int]:
    """The first rows of some logged stretches to replay, and their length. There may be none."""
    ahead = known_ahead(model)
    most = STEPS_AHEAD + model.plant.layout.memory
    steps = int(min(most, np.quantile(ahead[ahead > 0], 0.75))) if ahead.any() else 1
    starts = np.flatnonzero(ahead >= steps)
    return starts[:: max(-(-len(starts) // MAX_STARTS), 1)], steps


def refined(model: PlantModel) -> PlantModel:
    """The model with its difference fitted over several steps, if that predicts them better.

    A noisy sensor or a hidden state biases a fit to single steps, and a rollout adds the bias up.
    A model with memory allows for both already.
    """
    (starts, steps), count = stretches(model), len(model.weights)
    too_wide = model.weights.nbytes * model.weights.shape[2] > MAX_REFINING_BYTES
    if model.plant.layout.memory or steps < 2 or too_wide or not model.weights.any():
        return model
    members, rows = np.repeat(np.arange(count), len(starts)), np.tile(starts, count)
    held, real = model.held_out[rows] == members, model.arrivals[rows + np.arange(steps)[:, None]]

    def squares(weights: Tensor) -> Tensor:
        """`[steps, starts * M, D]`"""
        state = model.reset(rows, members)._replace(weights=weights[members])
        return model.plant.layout.change(real, model.replay(state, steps).observations[1:]).square()

    before = squares(model.weights)
    per_unit = torch.tensor(inverse(before[:, ~held].mean(dim=1, keepdim=True).numpy()))
    root, moves = _uncertainty(model), torch.zeros_like(model.weights)

    def moved() -> Tensor:
        return model.weights + (root @ moves[..., None])[..., 0]

    def loss(_: int) -> Tensor:
        missed = (squares(moved()) * per_unit)[:, ~held].sum()
        return missed * len(model.logs) / (len(starts) * steps) + moves.square().sum()

    minimise([moves], loss, REFINING_STEPS, rate=0.5)
    old, new = ((found * per_unit)[:, held].mean() for found in (before, squares(moved())))
    return replace(model, weights=moved()) if new < REFINED_ERROR * old else model


def _uncertainty(model: PlantModel) -> Tensor:
    """`[M, 1 + D, F, F]`: a root of the weights' covariance. Those switched off stay so."""
    x, on = model.features(model.inputs), (model.weights != 0).double()
    noise = torch.tensor(np.square(model.errors).mean(axis=0)).clamp(min=1e-30)[:, None, None]
    usual = model.weights.square().sum(dim=2, keepdim=True) / on.sum(2, True).clamp(min=1)
    precision = x.T @ x / noise * on[..., None] * on[..., None, :]
    precision += torch.diag_embed(on / usual.clamp(min=1e-30) + 1 - on)
    return torch.linalg.inv(torch.linalg.cholesky(precision)).mT * on[..., None]

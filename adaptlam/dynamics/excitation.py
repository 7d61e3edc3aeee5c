"""What the logs show of each action's effect.

An action that is a function of the observations, or of another action, has no effect of its own
to see. The source can stand in for that only as far as it is right about the rest of the plant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.polynomial.hermite_e import hermevander
from torch import Tensor

from adaptlam.dynamics.model import PlantModel
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.sizes import inverse, lasting_variance, spread

Predict = Callable[[Tensor], Tensor]
"""From inputs `[N, I]` to effects `[N, 1 + D]`."""

# Before the logs are seen, the source's gain may be off by this many times itself, and the rest
# of its response by this share.
GAIN_PRIOR, RESPONSE_PRIOR = 3.0, 0.25
# Shares of the source's effect. The first is under one half, so that a simulator whose gain is
# twice the plant's is still corrected.
MIN_KEPT = 0.4
MIN_REVERSED = 0.5
# Enough for an effect to pass through an actuator's own state.
RESPONSE_STEPS = 3
# An action moves a column if it makes this share of the column's changes in the source, and this
# much of the share that it makes of any other's. With the last, the column is one of its main ones.
MIN_EFFECT, MINOR, MAIN = 0.05, 0.2, 0.5
# In standard errors.
CLEAR = 2.0
MAX_ROWS, COMPARED_ROWS = 2000, 200

CONFOUNDED = (
    "In the logs, {} seems to have little of the effect that it has in the source, or the opposite "
    "one. A controller that reacts to an unlogged disturbance leaves such logs. So does dead time, "
    "or a source that is far off."
)
LOG_THE_CAUSE = "log whatever your controller reacts to as an observation"


@dataclass(frozen=True, eq=False)
class Excitation:
    """For A continuous actions, or A choices, whose effect is their difference from the usual one.

    Each is judged in every column that it moves, and the worst counts. Otherwise a logged valve
    position, which follows its action exactly, would vouch for all the rest.
    """

    gains: np.ndarray
    """`[2, A]`: the least and the most effect that the logs allow, as multiples of the source's."""
    silent: np.ndarray
    """`[A]`: whether the logs could not tell the source's effect from none at all."""
    factors: np.ndarray
    """`[2, A]`: `gains` as multiples of the corrected model's effect, widened to hold the source's,
    since an unlogged disturbance biases the logs."""
    late: np.ndarray
    """`[A]`: the multiple of the model's effect that may follow a step later, if some does."""
    contradicted: np.ndarray
    """`[A]`: whether correcting removes or reverses most of the step response in some column."""
    reversed: np.ndarray
    """`[A]`: whether it reverses that in all of them."""
    signal: np.ndarray
    """`[A]`: the source's effect for each unit of the action, over a step's noise."""
    unexplained: np.ndarray
    """`[N, 1 + D]`: what the source misses in each row, once its gains are fitted."""

    @classmethod
    def of(cls, model: PlantModel) -> "Excitation":
        plant, source, target = model.plant, model.source, model.logs
        seen, known, residuals = target.observations, target.next_known, model.errors
        given = source.predict(model.inputs).numpy()
        forced = _forced_now(plant, source.predict, model.inputs)
        missed = plant.effects(target) - given
        variance = lasting_variance(residuals) + np.square(0.01 * spread(given))
        response = RESPONSE_PRIOR * spread(given - forced.sum(axis=0))
        rows = _some(np.flatnonzero(known | ~known.any()), MAX_ROWS)
        regress = partial(_regress, seen[rows], variance, response)
        change, error = regress(missed[rows], forced[:, rows])
        # A model with memory has learnt what delay it can, so only what it leaves counts.
        left = residuals if plant.layout.memory else missed
        follows = ~target.starts_episode[rows, None]
        with_lag = regress(left[rows], np.vstack([forced[:, rows], forced[:, rows - 1] * follows]))
        late, late_error = (x[len(forced) :] for x in with_lag)
        late = (np.abs(late) > CLEAR * late_error) * (late + np.sign(late) * CLEAR * late_error)

        rows = _some(rows, COMPARED_ROWS)
        compare = partial(_kept, model, variance * len(rows) / len(seen))
        logged, sample = model.inputs[rows], source.sample[:COMPARED_ROWS]
        # Any dead time is within the memory.
        first, whole = plant.layout.memory + 1, plant.layout.memory + RESPONSE_STEPS
        at_once, in_logs = compare(logged, first).clip(MIN_KEPT), compare(logged, whole)
        in_source = compare(sample, whole)
        sizes, later = _effect_sizes(model, first), _effect_sizes(model, whole)
        direct, reached = _moved(model, sizes, MINOR), _moved(model, later, MINOR)
        allowed = 1 + change + CLEAR * np.multiply.outer([-1, 1], error)
        factors = np.concatenate([allowed / at_once, [1 / in_logs.clip(MIN_KEPT)]])
        late *= direct / at_once
        least = _span(in_source, _moved(model, later, MAIN))[0]
        per_unit = source.forward.per_unit[plant.actions].numpy()
        return cls(
            gains=_span(allowed, direct),
            silent=CLEAR * _span(error, direct)[1] > 1,
            factors=_span(factors, np.stack([direct, direct, reached])),
            late=late[np.arange(len(late)), np.abs(late).argmax(axis=1)],
            # A dead zone in another place, or a coupling of another strength, lowers the effect
            # too, but only at the logs or in a minor column.
            contradicted=(least < MIN_KEPT) | (_span(in_logs, reached)[0] < MIN_KEPT / 2),
            reversed=_span(in_source, reached)[1] < -MIN_REVERSED,
            signal=_span(sizes / np.sqrt(variance), direct)[0] * per_unit,
            unexplained=missed - (change[:, None] * forced).sum(axis=0),
        )


def smooth_features(seen: np.ndarray, like: np.ndarray) -> np.ndarray:
    """`[N, 3 * D]`: a cubic in each column of `seen`, scaled to the observations `like`."""
    x = (seen - like.mean(axis=0, dtype=np.float64)) * inverse(spread(like))
    curves = hermevander(x.clip(-2.5, 2.5), 3)[..., 2:] * (0.35, 0.2)
    return np.hstack([x, curves.reshape(len(x), -1)])


def _regress(
    seen: np.ndarray,
    variance: np.ndarray,
    response: np.ndarray,
    missed: np.ndarray,
    forced: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and deviation `[A, C]` of `missed` `[N, C]` as multiples of `forced`.

    Each column also has an offset, noise of its `variance` `[C]`, and an unknown smooth function
    of the observations, of about the size `response` `[C]` beside what the source is seen to miss.
    """
    features = smooth_features(seen, seen)
    axes, sizes, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    table = np.concatenate([forced, missed[None]])
    table -= table.mean(axis=1, keepdims=True)
    along = axes.T @ table
    misfit = (np.square(along[-1]) - variance).sum(axis=0).clip(0) / len(seen)
    signal = np.square(sizes[:, None]) * (np.square(response) + misfit)
    products = np.einsum("anc,bnc->cab", table / variance, table)
    products -= np.einsum("akc,bkc->cab", along * signal / (signal + variance) / variance, along)
    covariance = np.linalg.inv(products[:, :-1, :-1] + np.eye(len(forced)) / GAIN_PRIOR**2)
    mean = np.einsum("cab,cb->ac", covariance, products[:, :-1, -1])
    return mean, np.sqrt(np.einsum("caa->ac", covariance))


def _forced_now(plant: Plant, predict: Predict, inputs: Tensor) -> np.ndarray:
    """`[A, N, 1 + D]`: what each action adds to a step, with its earlier values in the past."""
    found, places = [], torch.tensor(plant.action_places)
    actions, own = inputs[:, places], predict(inputs)
    mean = actions[:, 0].mean(dim=0)
    for j, alone in enumerate(torch.eye(len(mean), dtype=torch.float64)):
        departure = actions[..., j, None] - (0 if plant.layout.discrete else mean[j])
        if plant.layout.discrete:
            alone = alone - (torch.arange(len(mean)) == mean.argmax()).double()
        usual = inputs.clone()
        usual[:, places] -= departure * alone
        found.append(own - predict(usual))
    return torch.stack(found).numpy()


def _forced(plant: Plant, predict: Predict, inputs: Tensor, steps: int) -> np.ndarray:
    """`[A, N, 1 + D]`: what each action adds over `steps`, by not being at its usual value."""
    own, actions = _held(plant, predict, inputs, steps), inputs[:, plant.actions]
    mean, each = actions.mean(dim=0), torch.eye(actions.shape[1], dtype=torch.bool)

    def change_from(others: Tensor) -> np.ndarray:
        return own - _held(plant, predict, plant.with_actions(inputs, others), steps)

    if plant.layout.discrete:
        return actions.T[:, :, None].numpy() * change_from(each[mean.argmax()].double())
    return np.stack([change_from(torch.where(alone, mean, actions)) for alone in each])


def _held(plant: Plant, predict: Predict, inputs: Tensor, steps: int) -> np.ndarray:
    """`[N, 1 + D]`: a step response, as the sum of the effects while the actions are held."""
    found = [predict(inputs)]
    for _ in range(steps - 1):
        inputs = plant.inputs_after(inputs, inputs[:, : plant.size] + found[-1][:, 1:])
        found.append(predict(inputs))
    return torch.stack(found).sum(dim=0).numpy()


def _kept(model: PlantModel, variance: np.ndarray, inputs: Tensor, steps: int) -> np.ndarray:
    """`[A, 1 + D]`: the size of the corrected effect over the source's, negative if opposed.

    A regression of one on the other would take a dead zone that has moved for a loss of effect.
    """
    predictors: list[Predict] = [model.source.predict, model.predict]
    theirs, own = (_forced(model.plant, predict, inputs, steps) for predict in predictors)
    products = np.stack([own * theirs, own * own, theirs * theirs]).sum(axis=2)
    if model.plant.layout.discrete:
        products[:] = products.sum(axis=1, keepdims=True)
    # An effect that all the rows together could not clearly show has not been removed either.
    cross, our_square, their_square = products + (CLEAR * steps) ** 2 * variance
    return np.sign(cross) * np.sqrt(our_square / their_square)


def _effect_sizes(model: PlantModel, steps: int) -> np.ndarray:
    """`[A, 1 + D]`: of each action in the source, a step, for one of its standard deviations."""
    plant, forward, inputs = model.plant, model.source.forward, model.source.sample[:COMPARED_ROWS]
    rises = [
        _held(plant, forward, inputs + half, steps) - _held(plant, forward, inputs - half, steps)
        for half in torch.tensor(np.diag(forward.scale)[plant.actions] / 2)
    ]
    return np.sqrt(np.square(rises).mean(axis=1)) / steps


def _moved(model: PlantModel, sizes: np.ndarray, least: float) -> np.ndarray:
    """`[A, 1 + D]`: the columns in which each action is judged, from its `_effect_sizes`."""
    source = model.source
    shares = sizes * inverse(np.hypot(spread(source.forward(source.sample).numpy()), source.noise))
    if model.plant.layout.discrete:
        shares = np.tile(np.linalg.norm(shares, axis=0), (len(shares), 1))
    moved = shares > np.maximum(MIN_EFFECT, least * shares[:, 1:].max(axis=1, keepdims=True))
    # A price on an action is known exactly, and says nothing of what it does to the plant.
    moved[:, 0] = ~moved[:, 1:].any(axis=1)
    return moved


def _span(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """`[2, A]`: the least and the most of `values` `[..., A, C]` that are `counted`."""
    others = (*range(values.ndim - 2), -1)
    low = values.min(axis=others, where=counted, initial=np.inf)
    return np.stack([low, values.max(axis=others, where=counted, initial=-np.inf)])


def _some(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]

"""What the logs show of each action's effect.

An action that is a function of the observations, or of another action, has no effect of its own
to see. The source can stand in for that only as far as it is right about the rest of the plant.
Nothing here looks inside a model: it needs only predictions, and their held-out errors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.source import SourceModel, effects, inverse, spread

Predict = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Observations `[N, D]` and their actions, to the reward and the change `[N, 1 + D]`."""

# Before the logs are seen, the source's gain may be off by this many times itself, and the rest
# of its response by this share.
GAIN_PRIOR, RESPONSE_PRIOR = 3.0, 0.25
# Under one half, so that a simulator whose gain is twice the plant's is still corrected.
MIN_KEPT = 0.4
# An action moves a column if it accounts for this share of that column's changes in the source.
MIN_EFFECT = 0.05
# In standard errors.
CLEAR = 2.0
MAX_ROWS = 2000

CONFOUNDED = (
    "In the logs, {} seems to have little of the effect that it has in the source, or the opposite "
    "one. A controller that reacts to an unlogged disturbance leaves such logs. So does dead time, "
    "or a source that is far off."
)
LOG_THE_CAUSE = "log whatever your controller reacts to as an observation"


@dataclass(frozen=True, eq=False)
class Excitation:
    """Arrays have an entry for each of A continuous actions, or of A discrete choices.

    A choice's effect is the difference from the one that the logs use most.
    """

    gain: np.ndarray
    """The effect that the logs suggest, as a multiple of the source's."""
    gain_error: np.ndarray
    """Its standard error."""
    late: np.ndarray
    """The effect that arrives one step later, likewise. It is 0 unless the logs clearly show it."""
    kept: np.ndarray
    """The effect in the corrected model, as a multiple of the source's."""
    signal: np.ndarray
    """The source's effect for each unit of the action, over a step's noise."""
    unexplained: np.ndarray
    """`[N, 1 + D]`: what the source misses in each row, given `gain`."""

    @classmethod
    def fit(
        cls,
        source: SourceModel,
        corrected: Sequence[Predict],
        target: Transitions,
        residuals: np.ndarray,
    ) -> "Excitation":
        """`residuals` `[N, 1 + D]` are the `corrected` models' errors on rows held out."""
        seen, actions, known = target.observations, target.actions, target.next_known
        given, slopes = source.predict(seen, actions), _source_slopes(source)
        forced = _forced(source.predict, target, source.choices, slice(None))
        missed = effects(target) - given
        variance = lasting_variance(residuals) + np.square(0.01 * spread(given))
        # A price on an action is known exactly, and says nothing of what it does to the plant.
        sizes = slopes * source.forward.scale[source.size :, None]
        moves = (sizes > MIN_EFFECT * _source_spread(source))[:, 1:].any(axis=1)
        counted = moves[:, None] == (np.arange(given.shape[1]) > 0)

        rows = np.flatnonzero(known | ~known.any())
        rows = rows[:: -(-len(rows) // MAX_ROWS)]
        response = RESPONSE_PRIOR * spread(given - forced.sum(axis=0))
        regress = partial(_regress, missed[rows], seen[rows], variance, response)
        follows = np.diff(target.episode_ids, prepend=-1)[rows, None] == 0
        shown, before = (forced[:, rows - lag] * counted[:, None] for lag in (0, 1))
        change, error = regress(shown)
        late, late_error = (x[len(shown) :] for x in regress(np.vstack([shown, before * follows])))
        late *= np.abs(late) > CLEAR * late_error

        weights = counted * inverse(variance)
        ours = np.mean([_forced(f, target, source.choices, rows) for f in corrected], axis=0)
        cross, square = (np.einsum("anc,anc,ac->a", shown, x, weights) for x in (ours, shown))
        if source.choices:
            cross, square = (np.full(len(x), x.sum()) for x in (cross, square))
        # An effect that all the rows together could not show has not been removed either.
        kept = (cross + 1) / (square + 1)
        signal = np.sqrt((np.square(slopes) * weights).sum(axis=1))
        return cls(1 + change, error, late, kept, signal, missed - np.tensordot(change, forced, 1))

    @property
    def contradicted(self) -> np.ndarray:
        """`[A]`: whether correcting removes or reverses most of the action's effect."""
        return self.kept < MIN_KEPT


def lasting_variance(residuals: np.ndarray) -> np.ndarray:
    """Errors that last from step to step make the rows worth fewer independent ones."""
    variance = np.square(residuals).mean(axis=0)
    echo = ((residuals[1:] * residuals[:-1]).mean(axis=0) * inverse(variance)).clip(0, 0.9)
    return np.maximum(variance * (1 + echo) / (1 - echo), 1e-30)


def smooth_features(seen: np.ndarray, like: np.ndarray) -> np.ndarray:
    """`[N, 3 * D]`: a cubic in each column of `seen`, scaled to the observations `like`."""
    x = (seen - like.mean(axis=0, dtype=np.float64)) * inverse(spread(like))
    curves = hermevander(x.clip(-2.5, 2.5), 3)[..., 2:] * (0.35, 0.2)
    return np.hstack([x, curves.reshape(len(x), -1)])


def _regress(
    missed: np.ndarray,
    seen: np.ndarray,
    variance: np.ndarray,
    response: np.ndarray,
    forced: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and deviation `[A]` of `missed` `[N, C]` as multiples of `forced`.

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
    products = np.einsum("anc,bnc->ab", table / variance, table)
    products -= np.einsum("akc,bkc->ab", along * signal / (signal + variance) / variance, along)
    covariance = np.linalg.inv(products[:-1, :-1] + np.eye(len(forced)) / GAIN_PRIOR**2)
    return covariance @ products[:-1, -1], np.sqrt(covariance.diagonal())


def _forced(
    predict: Predict, target: Transitions, choices: int, rows: np.ndarray | slice
) -> np.ndarray:
    """`[A, rows, 1 + D]`: what each action adds to a row, by not being at its usual value."""
    seen, actions = target.observations[rows], target.actions[rows]
    own = predict(seen, actions)
    if choices:
        usual = np.full(len(actions), np.bincount(target.actions).argmax())
        return (actions == np.arange(choices)[:, None])[:, :, None] * (own - predict(seen, usual))
    usual, alone = (
        target.actions.mean(axis=0, dtype=np.float64),
        np.eye(actions.shape[1], dtype=bool),
    )
    return np.stack([own - predict(seen, np.where(one, usual, actions)) for one in alone])


def _source_slopes(source: SourceModel) -> np.ndarray:
    """`[A, 1 + D]`: the usual size of each action's effect in the source, for each of its units."""
    sample, scale = source.sample[:200].astype(np.float64), source.forward.scale
    steps = np.diag(scale)[source.size :] / 2
    rises = [source.forward(sample + h).effects - source.forward(sample - h).effects for h in steps]
    return np.sqrt(np.square(rises).mean(axis=1)) * inverse(scale[source.size :, None])


def _source_spread(source: SourceModel) -> np.ndarray:
    return np.hypot(spread(source.forward(source.sample).effects), source.noise)

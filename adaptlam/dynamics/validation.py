"""What correcting does for target rows that it never saw, and whether that is reason to correct."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adaptlam.data import splits
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.excitation import Excitation
from adaptlam.dynamics.source import SourceModel, effects, inverse, measured
from adaptlam.dynamics.target import Prediction, TargetModel, effect_scales

# Neighbouring steps err alike, so a gain is judged over stretches of up to this many.
STRETCH = 20
# A column's squared error must fall by this share of its variance for the gain to matter.
LEAST_GAIN = 0.002
# In standard errors: for the columns together, and for one of them that stands out.
CLEAR, CLEAR_ALONE = 2.0, 3.0


@dataclass(frozen=True, eq=False)
class Validation:
    """Arrays over `1 + D` columns have the reward first, then the observation's columns.

    An error is a root mean square over the target's rows, divided by `scales`: 0 is exact, and 1
    is no better than always guessing the target's average reward or change.
    """

    models: dict[int, TargetModel]
    """For each fold, the model that never saw it."""
    prediction: Prediction
    """Of every target row, by the model that never saw its fold."""
    residuals: np.ndarray
    """`[N, 1 + D]`: each row less that prediction, in the columns' units."""
    scales: np.ndarray
    """`[1 + D]`: the standard deviation in the target of the reward and of each column's change."""
    given_errors: np.ndarray
    """`[1 + D]`, of the source's model."""
    rescaled_errors: np.ndarray
    """`[1 + D]`, of the source's model with an offset, and each action's gain, fitted."""
    corrected_errors: np.ndarray
    """`[1 + D]`, of the source's model plus the difference."""
    alone_errors: np.ndarray
    """`[1 + D]`, of a model of the target's rows that takes nothing from the source."""
    gains: np.ndarray
    """`[stretches, 1 + D]`: each stretch's part in the fall of the squared error."""
    excitation: Excitation
    structure: np.ndarray
    """`[D]`: as `SourceModel.structure`."""

    @property
    def given_error(self) -> float:
        return float(self.given_errors.mean())

    @property
    def corrected_error(self) -> float:
        return float(self.corrected_errors.mean())

    @property
    def alone_error(self) -> float:
        return float(self.alone_errors.mean())


class Decision(NamedTuple):
    correct: bool
    reason: str


def cross_validate(source: SourceModel, target: Transitions, fold: np.ndarray) -> Validation:
    """Predict each row from the other folds. `fold` `[N]` is as `splits.split` gives it."""
    before, actions, seen = target.observations, target.actions, effects(target)
    corrected, alone, uncertainty = np.empty_like(seen), np.empty_like(seen), np.empty(len(seen))
    models = {}
    for k in np.unique(fold).tolist():
        held, rest = fold == k, np.flatnonzero(fold != k)
        models[k] = TargetModel.fit(source, target, rest)
        ours = models[k].predict(before[held], actions[held])
        plain = TargetModel.fit(source, target, rest, alone=True).predict(
            before[held], actions[held]
        )
        for table, found in ((corrected, ours), (alone, plain)):
            table[held] = np.column_stack([found.rewards, found.next_observations - before[held]])
        uncertainty[held] = ours.uncertainty
    given, scales = source.predict(before, actions), effect_scales(target)
    # A column that never varies in the target has no scale. Any miss in it counts as 1 as given.
    known = measured(target)
    shares = known / known.sum(axis=0).clip(1)
    missed = np.sqrt((shares * np.square(seen - given)).sum(axis=0))
    missed *= missed > 1e-6 * np.abs(np.column_stack([target.rewards, before])).max(axis=0)
    per_unit = inverse(np.where(scales > 0, scales, missed))
    residuals = known * (seen - corrected)
    predictors = [model.mean_effects for model in models.values()]
    excitation = Excitation.fit(source, predictors, target, residuals)
    rescaled = excitation.unexplained - (shares * excitation.unexplained).sum(axis=0)
    misses = seen - given, rescaled, residuals, seen - alone
    squares = shares * np.square(np.stack(misses) * per_unit)
    given_errors, rescaled_errors, corrected_errors, alone_errors = np.sqrt(squares.sum(axis=1))
    stretches = splits.blocks(target, int(np.clip(len(target) // 10, 1, STRETCH)))
    starts = np.unique(stretches, return_index=True)[1]
    return Validation(
        models,
        Prediction(corrected[:, 0], before + corrected[:, 1:], uncertainty),
        residuals,
        scales,
        given_errors,
        rescaled_errors,
        corrected_errors,
        alone_errors,
        np.add.reduceat(squares[0] - squares[2], starts),
        excitation,
        source.structure(),
    )


def decide(validation: Validation) -> Decision:
    """Correct only if that clearly predicts held-out episodes better."""
    given, corrected = validation.given_error, validation.corrected_error
    change = f"from {given:.2f} to {corrected:.2f}"
    matters = np.abs(validation.gains.sum(axis=0)) > LEAST_GAIN
    if not matters.any():
        return Decision(
            False,
            "Correcting changes next to nothing on held-out episodes of the target, where the "
            f"source's error is {given:.2f}.",
        )
    larger = np.maximum(validation.given_errors, validation.corrected_errors)[matters]
    shares = validation.gains[:, matters] / np.square(larger)
    together, each = _standard_errors(shares.sum(axis=1)), _standard_errors(shares)
    if together > CLEAR or (together > 0 and each.max() > CLEAR_ALONE):
        return Decision(
            True,
            f"Correcting lowers the source's error on held-out episodes of the target {change}.",
        )
    return Decision(
        False,
        f"Correcting takes the source's error on held-out episodes of the target {change}, "
        "which is not a clear gain.",
    )


def _standard_errors(parts: np.ndarray) -> np.ndarray:
    """How far above 0 the mean of `parts` `[stretches, ...]` lies."""
    return parts.mean(axis=0) * np.sqrt(len(parts)) / parts.std(axis=0, ddof=1).clip(1e-12)

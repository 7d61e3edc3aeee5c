"""How the model does on logged rows that it never saw, and whether that is reason to correct."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptlam.data import splits
from adaptlam.dynamics.excitation import Excitation
from adaptlam.dynamics.fitting import fit_endings, refined, stretches
from adaptlam.dynamics.model import PlantModel
from adaptlam.dynamics.perturbations import Perturbations
from adaptlam.dynamics.ridge import Ridge
from adaptlam.dynamics.sizes import inverse, spread
from adaptlam.dynamics.source import SourceModel

# Neighbouring steps err alike, so a gain is judged over stretches of up to this many.
STRETCH = 20
# A column's squared error must fall by this share of its variance for the gain to matter.
MIN_GAIN = 0.002
# In standard errors: for the columns together, and for one of them that stands out.
CLEAR, CLEAR_ALONE = 2.0, 3.0
FAR_WORSE = 1.5
# The share of a correction's gain that refitting the source may account for. On plants it is about
# a thousandth, and on Hopper, whose rows correcting spoils, a sixth or more.
MAX_FIT_SHARE, ABOVE_NOISE = 0.1, 2


class Improvement(NamedTuple):
    clear: bool
    reason: str


@dataclass(frozen=True, eq=False)
class Validation:
    """Arrays over `1 + D` columns have the reward first, then the observation's columns.

    An error is a root mean square over the logs, divided by `scales`: 0 is exact, and 1 is no
    better than always guessing the logs' average reward or change.
    """

    model: PlantModel
    """As fitted to single steps, which is what correcting moves."""

    @cached_property
    def simulator(self) -> PlantModel:
        """The model for rollouts."""
        return refined(self.model)

    @cached_property
    def excitation(self) -> Excitation:
        return Excitation.of(self.model)

    @cached_property
    def perturbations(self) -> Perturbations:
        return Perturbations.of(self.simulator)

    @cached_property
    def scales(self) -> np.ndarray:
        """`[1 + D]`: the standard deviation of the reward and of each predicted column's change."""
        return self.model.plant.effect_scales(self.model.logs) * self._known.any(axis=0)

    def mean(self, errors: np.ndarray) -> float:
        """Of `errors` `[1 + D]`, over the effects that are learnt."""
        return float(errors[self.model.plant.fitted].mean())

    @cached_property
    def given_errors(self) -> np.ndarray:
        """`[1 + D]`, of the source's model."""
        return self._errors(self._given_misses)

    @cached_property
    def rescaled_errors(self) -> np.ndarray:
        """`[1 + D]`, of the source's model with an offset, and each action's gain, fitted."""
        left = self.excitation.unexplained
        return self._errors(left - (self._shares * left).sum(axis=0))

    @cached_property
    def corrected_errors(self) -> np.ndarray:
        """`[1 + D]`, of the source's model plus the difference."""
        return self._errors(self._misses)

    @cached_property
    def alone_errors(self) -> np.ndarray:
        """`[1 + D]`, of a ridge regression on the logs that takes nothing from the source."""
        model, seen = self.model, self._effects
        x, misses = model.features.smooth(model.inputs), np.empty_like(seen)
        for held in model.folds:
            mean = seen[~held].mean(axis=0)
            misses[held] = seen[held] - mean - x[held] @ Ridge(x[~held]).weights(seen[~held] - mean)
        return self._errors(misses)

    @cached_property
    def improvement(self) -> Improvement:
        """Whether correcting clearly predicts held-out episodes better."""
        logs = self.model.logs
        blocks = splits.blocks(logs, int(np.clip(len(logs) // 10, 1, STRETCH)))
        falls = self._squares(self._given_misses) - self._squares(self._misses)
        gains = np.add.reduceat(falls, np.unique(blocks, return_index=True)[1])
        given, corrected = self.mean(self.given_errors), self.mean(self.corrected_errors)
        if not (matters := np.abs(gains.sum(axis=0)) > MIN_GAIN).any():
            return Improvement(
                False,
                "Correcting changes next to nothing on held-out episodes of the target, where the "
                f"source's error is {given:.2f}.",
            )
        larger = np.maximum(self.given_errors, self.corrected_errors)[matters]
        shares = gains[:, matters] / np.square(larger)
        together, each = _standard_errors(shares.sum(axis=1)), _standard_errors(shares)
        change = "the source's error on held-out episodes of the target"
        change += f" from {given:.2f} to {corrected:.2f}"
        if together > CLEAR or (together > 0 and each.max() > CLEAR_ALONE):
            return Improvement(True, f"Correcting lowers {change}.")
        return Improvement(False, f"Correcting takes {change}, which is not a clear gain.")

    def follows_the_fit(self, refit: Callable[[], SourceModel]) -> bool:
        """Whether much of what correcting mends is the error of the source's model, not its own.

        That happens where the logs lie beyond the source's rows, and then the correction would
        spoil rows that were right. `refit` gives another fit of the source, and is called only if
        the correction leaves more than the source's own noise.
        """
        source, inputs, moves = self.model.source, self.model.inputs, np.s_[1:]
        given, left = (
            np.square(x[moves]).sum() for x in (self.given_errors, self.corrected_errors)
        )
        if left < np.square(ABOVE_NOISE * source.noise * self._per_unit)[moves].sum():
            return False
        apart = self._squares((refit().predict(inputs) - source.predict(inputs)).numpy())
        # Each of two fits has half the variance of their difference.
        return bool(apart[:, moves].sum() / 2 > MAX_FIT_SHARE * (given - left))

    @cached_property
    def replay_error(self) -> float:
        """The simulator's miss some steps ahead, over that of the better of two naive guesses.

        Those are that nothing changes, and that everything returns to its mean. Some columns are
        disturbances that no model could predict, so this is the best column's, unless the median
        one is far worse than naive.
        """
        model, logs, (starts, steps) = self.simulator, self.model.logs, stretches(self.model)
        if not len(starts):
            return np.inf
        real, before = logs.next_observations[starts + steps - 1], logs.observations[starts]
        state = model.reset(starts, model.held_out[starts])
        guess = model.replay(state, steps).observations[-1].numpy()
        held, missed = (
            np.sqrt(np.square(model.plant.layout.change(x, real)).mean(axis=0))
            for x in (before, guess)
        )
        naive = np.minimum(held, spread(logs.visited))
        ratios = missed * inverse(naive)
        ratios = ratios[(naive > 0) & self.model.plant.predicted]
        return float(max(ratios.min(), np.median(ratios) / FAR_WORSE)) if len(ratios) else 0.0

    @cached_property
    def ending_chances(self) -> np.ndarray:
        """`[N]`: that each logged row ends its episode, by a fit that left its fold out."""
        model, found = self.model, np.empty(len(self.model.logs))
        for held in model.folds:
            endings = fit_endings(model.source, model.logs, model.arrivals, ~held)
            found[held] = endings.chance(model.source, model.arrivals[held]).numpy()
        return found

    @cached_property
    def _known(self) -> np.ndarray:
        known = np.tile(self.model.plant.fitted, (len(self.model.logs), 1))
        known[~self.model.logs.next_known, 1:] = False
        return known

    @cached_property
    def _effects(self) -> np.ndarray:
        return self.model.plant.effects(self.model.logs)

    @property
    def _shares(self) -> np.ndarray:
        return self._known / self._known.sum(axis=0).clip(1)

    @cached_property
    def _given_misses(self) -> np.ndarray:
        return self._effects - self.model.source.predict(self.model.inputs).numpy()

    @cached_property
    def _misses(self) -> np.ndarray:
        """The reward is predicted from the inputs alone, as the source's is."""
        model, misses = self.model, self._effects.copy()
        for member, held in enumerate(model.folds, start=1):
            misses[held] -= model.predict(model.inputs[held], member).numpy()
        return misses

    @cached_property
    def _per_unit(self) -> np.ndarray:
        """A column that never varies in the logs has no scale, so the source's miss counts as 1."""
        logs = self.model.logs
        missed = np.sqrt((self._shares * np.square(self._given_misses)).sum(axis=0))
        missed *= missed > 1e-6 * np.abs(np.column_stack([logs.rewards, logs.observations])).max(0)
        return inverse(np.where(self.scales > 0, self.scales, missed))

    def _squares(self, misses: np.ndarray) -> np.ndarray:
        return self._shares * np.square(misses * self._per_unit)

    def _errors(self, misses: np.ndarray) -> np.ndarray:
        return np.sqrt(self._squares(misses).sum(axis=0))


def _standard_errors(parts: np.ndarray) -> np.ndarray:
    """How far above 0 the mean of `parts` `[stretches, ...]` lies."""
    return parts.mean(axis=0) * np.sqrt(len(parts)) / parts.std(axis=0, ddof=1).clip(1e-12)

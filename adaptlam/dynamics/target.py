"""A model of the target: the source's model, plus a difference fitted on the target's rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from adaptlam.data import splits
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.columns import Columns, censoring, uncensored
from adaptlam.dynamics.difference import Rows, fit_difference
from adaptlam.dynamics.endings import Endings, log_odds
from adaptlam.dynamics.features import Design, Features
from adaptlam.dynamics.refitted_reward import RefittedReward
from adaptlam.dynamics.rewards import Reach, choose_view, differs
from adaptlam.dynamics.source import SourceModel, effects, extent, inverse, spread
from adaptlam.dynamics.storing import Storable
from adaptlam.errors import InputError

FOLDS = 4
LEAST_ROWS = 10
# A difference below this share of a column's usual effect is not worth fitting.
NEGLIGIBLE = 0.01
# The source's rows keep their noise up to this many times the target's.
MOST_NOISE = 1.5
# What the source's model misses by less than this share of an effect is detail, and is kept.
LEAST_NOISE = 0.25
PIECE = 4096


class Prediction(NamedTuple):
    """For N pairs of an observation and an action."""

    rewards: np.ndarray
    """The mean `[N]`."""
    next_observations: np.ndarray
    """The mean `[N, D]`. `Columns.shifted` turns it, with any noise, into a possible value."""
    uncertainty: np.ndarray
    """`[N]`: how many times `TargetModel.error` to expect here. It is about 1 on held-out rows of
    the target, and grows with the distance from the rows that were fitted."""


@dataclass(frozen=True, eq=False)
class TargetModel(Storable):
    """Arrays over `1 + D` columns have the reward first, then the observation's columns."""

    source: SourceModel
    features: Features
    columns: Columns
    weights: np.ndarray
    """`[1 + D, F]`: the difference."""
    reward_view: int
    """As in `SourceModel.reward`."""
    endings: Endings
    residuals: np.ndarray
    """`[rows, 1 + D]`: each fitted row, less a prediction whose weights left out its episode."""
    leverage: np.ndarray
    """The posterior covariance of a fit with the smooth features, over the noise's variance."""
    usual_leverage: float
    reach: Reach
    refitted: RefittedReward
    """If it is used, it takes the place of the source's reward and of the difference in reward."""
    alone: bool

    @classmethod
    def fit(
        cls,
        source: SourceModel,
        target: Transitions,
        rows: np.ndarray | None = None,
        alone: bool = False,
        for_rollouts: bool = False,
    ) -> "TargetModel":
        """Fit the difference on the target's `rows`, by default all.

        Pass a bootstrap draw as `rows`, repeats and all, so that copies are held out together.
        With `alone`, rewards and moves are fitted from nothing: a yardstick for the source's worth.
        Rollouts have no source rows whose exact rewards they could keep. So `for_rollouts`, the
        reward may be refitted even where only the source's model is at fault.
        """
        rows = np.arange(len(target)) if rows is None else rows
        kept, counts = np.unique(rows, return_counts=True)
        target, tripped = target.take(kept), target.tripped[kept]
        if len(target) < LEAST_ROWS:
            raise InputError(
                f"{target.name} has {len(target)} transitions, and correcting a source needs "
                f"{LEAST_ROWS}. Collect more, or use --method plain."
            )
        inputs, after = source.inputs(target.observations, target.actions), target.next_observations
        features, known = Features.fit(source, inputs, alone), target.next_known
        fold = _folds(target)
        design, seen = features(source, inputs), effects(target)
        base, is_move = design.given * (not alone), np.arange(seen.shape[1]) > 0
        left, follows = seen - base, np.diff(target.episode_ids, prepend=-1) == 0
        fit = partial(
            fit_difference,
            design,
            floors=NEGLIGIBLE * effect_scales(target),
            priors=[features.prior(source, k) for k in range(seen.shape[1])],
            rows=Rows(counts, follows, censoring(after, known, source.walls), fold),
        )
        moves = fit(left * is_move)
        # Rewards and endings depend on where a step arrives, so an unknown arrival is predicted.
        after[~known] = (target.observations + (base + design.times(moves.weights))[:, 1:])[~known]
        frames = np.vstack([source.sample[:, : source.size], target.visited])
        # Those arrivals must be within the bounds, or a rollout would stop short of every trip.
        columns = Columns.of(frames, extent(np.vstack([source.bounds, after])))
        target = target if known.all() else target.arriving_at(after)
        view = choose_view(source, inputs, target)
        if not alone:
            left[:, 0] = target.rewards - source.reward(view, inputs, after)
        found = moves.plus(fit(left * ~is_move))
        fitted = design.times(found.weights)
        refitted, missed = RefittedReward.unused(source), found.held_out[:, 0]
        if not alone and (for_rollouts or differs(source, left[:, 0], missed)):
            refitted, missed = RefittedReward.fit(source, target, fold, missed)
        # At the time limit, the flag does not say whether the plant would have tripped too.
        told = counts * (tripped | ~target.terminated)
        model = cls(
            source,
            features,
            columns,
            found.weights,
            view,
            Endings.fit(source, after + refitted.offsets, tripped, told),
            found.held_out,
            *_leverage(design.shared[:, : features.smooth], fold),
            Reach.fit(source, target, fitted[:, 0], found.held_out[:, 0]),
            refitted,
            alone,
        )
        # The reward was fitted knowing s′, which a prediction does not.
        blind = seen[:, 0] - model._effects(inputs, design)[:, 0]
        informed = (left - fitted)[:, 0]
        if refitted.used:
            informed = seen[:, 0] - refitted(source, inputs, after)
        model.residuals[:, 0] = missed + (blind - informed)
        return model

    @property
    def error(self) -> np.ndarray:
        """`[1 + D]`: the root mean square error on held-out episodes, in the columns' units."""
        return np.sqrt(np.square(self.residuals).mean(axis=0))

    def predict(self, observations: np.ndarray, actions: np.ndarray) -> Prediction:
        """For `observations` `[N, D]`, and `actions` `[N]` if discrete or else `[N, A]`."""
        found, uncertainty = [], []
        for part in _pieces(len(observations)):
            inputs = self.source.inputs(observations[part], actions[part])
            design = self.features(self.source, inputs)
            found.append(self._effects(inputs, design))
            uncertainty.append(self._uncertainty(design))
        mean = np.vstack(found)
        return Prediction(mean[:, 0], observations + mean[:, 1:], np.concatenate(uncertainty))

    def mean_effects(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """`[N, 1 + D]`: the predicted reward, then the predicted change of observation."""
        mean = self.predict(observations, actions)
        return np.column_stack([mean.rewards, mean.next_observations - observations])

    def arrivals(self, data: Transitions) -> np.ndarray:
        """`[N, D]`: each row's next observation, or the predicted one where that is unknown."""
        after, unknown = data.next_observations, ~data.next_known
        if unknown.any():
            step = data.observations[unknown], data.actions[unknown]
            after[unknown] = self.predict(*step).next_observations
        return after

    def surprise(
        self, observations: np.ndarray, actions: np.ndarray, after: np.ndarray, mean: Prediction
    ) -> np.ndarray:
        """`[N]`: what arriving at `after`, and not where `predict` expects, adds to its reward.

        It is 0 unless the reward was refitted, as the source's mean already allows for noise.
        """
        if not self.refitted.used:
            return np.zeros(len(after))
        inputs = self.source.inputs(observations, actions)
        return self.refitted(self.source, inputs, after) - mean.rewards

    def termination(self, next_observations: np.ndarray) -> np.ndarray:
        """The chance `[N]` that reaching each of `next_observations` `[N, D]` ends an episode."""
        return self.endings.chance(self.source, next_observations + self.refitted.offsets)

    def correct(self, source: Transitions) -> Transitions:
        """The source's rows, in order, with the rewards, moves and endings of the target.

        Each row keeps its own noise, unless the source is much noisier than the target.
        An episode still ends where it did, and also at a row that has been moved into an ending.
        """
        rng = np.random.default_rng([self.source.seed, 0xC0])
        moved = [self._move(source, part, rng) for part in _pieces(len(source))]
        rewards, after, terminated = map(np.concatenate, zip(*moved, strict=True))
        return replace(
            source.arriving_at(after),
            rewards=rewards.astype(source.rewards.dtype),
            terminated=terminated,
            truncated=(source.truncated | source.terminated) & ~terminated,
        )

    def _move(
        self, source: Transitions, part: slice, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        before, after = (
            source.frames[index[part]] for index in (source.frame_index, source.next_frame_index)
        )
        inputs, rewards = self.source.inputs(before, source.actions[part]), source.rewards[part]
        design = self.features(self.source, inputs)
        shifts = self._shifts(inputs, design)
        excess = (1 - MOST_NOISE * self.error * inverse(self.source.noise)).clip(0)
        excess *= self.source.noise > LEAST_NOISE * self.features.effect_scale
        expected = before + design.given[:, 1:]
        known = source.next_known[part]
        free = uncensored(after, expected, censoring(after, known, self.source.walls)[:, 1:])
        after[~known] = expected[~known]
        moved = self.columns.shifted(free, shifts[:, 1:] - excess[1:] * (free - expected), rng)
        if self.refitted.used:
            rewards = self.refitted.for_training(self.source, inputs, moved)
        else:
            old, new = (self.source.reward(self.reward_view, inputs, s) for s in (after, moved))
            rewards = new + shifts[:, 0] + (1 - excess[0]) * (rewards - old)
        # A flag changes only where the model changes its mind, so that its own errors cancel.
        ended, ends = log_odds(self.source, after) > 0, self.termination(moved) > 0.5
        return rewards, moved, np.where(ended == ends, source.terminated[part], ends)

    def _effects(self, inputs: np.ndarray, design: Design) -> np.ndarray:
        shifts, before = self._shifts(inputs, design), inputs[:, : self.source.size]
        if self.alone:
            return shifts
        free = before + design.given[:, 1:]
        walls = np.where(np.isfinite(self.source.walls), self.columns.bounds, self.source.walls)
        after, moved = free.clip(*self.source.walls), (free + shifts[:, 1:]).clip(*walls)
        if self.refitted.used:
            return np.column_stack([self.refitted(self.source, inputs, moved), moved - before])
        old, new = (self.source.reward(self.reward_view, inputs, s) for s in (after, moved))
        return np.column_stack([design.given[:, 0] + shifts[:, 0] + new - old, moved - before])

    def _shifts(self, inputs: np.ndarray, design: Design) -> np.ndarray:
        shifts = design.times(self.weights)
        if not self.alone:
            shifts[:, 0] = self.reach.limit(inputs[:, : self.source.size], shifts[:, 0])
        return shifts

    def _uncertainty(self, design: Design) -> np.ndarray:
        x = design.shared[:, : self.features.smooth]
        return np.sqrt((1 + (x @ self.leverage * x).sum(axis=1)) / (1 + self.usual_leverage))


def effect_scales(target: Transitions) -> np.ndarray:
    """`[1 + D]`: how much the reward and each column's change vary in the target."""
    # A clock's change varies by rounding alone.
    least = np.append(0, 1e-3 * spread(target.visited))
    return np.maximum(spread(effects(target)), least)


def _pieces(rows: int) -> list[slice]:
    return [slice(start, start + PIECE) for start in range(0, rows, PIECE)]


def _folds(target: Transitions) -> np.ndarray:
    if len(target) < FOLDS * splits.MIN_ROWS_PER_FOLD:
        return np.arange(len(target)) * FOLDS // len(target)
    return splits.split(target, FOLDS, seed=0)[1]


def _leverage(x: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, float]:
    system = x.T @ x + np.eye(x.shape[1])
    total = 0.0
    for held in (x[fold == k] for k in np.unique(fold)):
        gram = held.T @ held
        total += np.trace(np.linalg.solve(system - gram, gram))
    return np.linalg.inv(system), total / len(x)

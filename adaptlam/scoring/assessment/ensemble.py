"""Models of the target that each leave some of its episodes out, and rollouts in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from adaptlam.data import splits
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.source import SourceModel, effects, inverse, measured
from adaptlam.dynamics.store import Models
from adaptlam.dynamics.target import TargetModel, effect_scales
from adaptlam.scoring.assessment.perturbations import Perturbations, sample

FOLDS = 4
LEAST_ROWS = FOLDS * splits.MIN_ROWS_PER_FOLD
# Near the logs any source can be made to fit. Further off, the less corrected one is safer.
PER_FAULT = 0.2

Act = Callable[[np.ndarray], np.ndarray]
"""Observations `[N, D]` to actions `[N]` or `[N, A]`. Row i is one episode from call to call."""


class Trajectories(NamedTuple):
    """H steps of B episodes in each of K models."""

    observations: np.ndarray
    """`[H + 1, K, B, D]`"""
    actions: np.ndarray
    """`[H, K, B]` or `[H, K, B, A]`"""
    rewards: np.ndarray
    """`[H, K, B]`, times `alive`."""
    alive: np.ndarray
    """`[H, K, B]`: the chance that the episode has not ended before the step."""
    uncertainty: np.ndarray
    """`[H, K, B]`, as in `TargetModel.predict`."""


def relative_error(residuals: np.ndarray, target: Transitions) -> float:
    """The size of `residuals` `[N, 1 + D]`, against how much the target's effects vary."""
    return float(
        (np.sqrt(np.square(residuals).mean(axis=0)) * inverse(effect_scales(target))).mean()
    )


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A rollout calls only the first member, and adds what tells each other one from it."""

    members: tuple[TargetModel, ...]
    offsets: np.ndarray
    """`[K, F, 1 + D]`: each member less the first, as weights of the perturbations' features."""
    residuals: np.ndarray
    """`[K, N, 1 + D]`: each row of the target, less what a rollout in each member predicts."""
    held_out: np.ndarray
    """`[N, 1 + D]`: the same, by a fit that left the row out."""
    fold: np.ndarray
    """`[N]`: the member that left each row out."""
    source: Transitions
    perturbations: Perturbations

    @classmethod
    def fit(cls, target: Transitions, sources: Sequence[Transitions], models: Models) -> "Ensemble":
        """On the source that, once corrected, best predicts held-out rows of the target."""
        fold = splits.split(target, FOLDS, models.seed)[1]
        found = [cls._fit(target, source, models.of_source(source), fold) for source in sources]
        errors = [relative_error(e.held_out, target) for e in found]
        faults = np.array([e.perturbations.fault for e in found])
        return found[int(np.argmin(errors + PER_FAULT * faults))]

    @classmethod
    def single(cls, target: Transitions, source: Transitions, model: TargetModel) -> "Ensemble":
        """Of one `model`, fitted on all of `target`. It keeps only a sample of `source`."""
        errors, fold = model.residuals - _surprises(model, target), np.zeros(len(target), int)
        perturbations = Perturbations.fit(model, target, source, errors)
        offsets = np.zeros((1, *perturbations.information.shape))
        return cls((model,), offsets, errors[None], errors, fold, sample(source), perturbations)

    @classmethod
    def _fit(
        cls, target: Transitions, source: Transitions, base: SourceModel, fold: np.ndarray
    ) -> "Ensemble":
        members = [
            TargetModel.fit(base, target, np.flatnonzero(fold != k), for_rollouts=True)
            for k in range(FOLDS)
        ]
        rows, wide = np.arange(len(target)), sample(source)
        seen = np.vstack([target.observations, wide.observations])
        actions = np.concatenate([target.actions, wide.actions])
        guesses = np.stack([member.mean_effects(seen, actions) for member in members])
        surprises = np.stack([_surprises(member, target) for member in members])
        known = measured(target)
        held_out = known * (effects(target) - guesses[fold, rows] - surprises[fold, rows])
        perturbations = Perturbations.fit(members[0], target, source, held_out)
        x = perturbations.features(base, seen, actions)
        # The source's rows count as much, together, as a third of the target's.
        weighted = x.T * np.where(np.arange(len(x)) < len(rows), 1, len(rows) / len(wide) / 3)
        system = weighted @ x + 0.01 * np.eye(x.shape[1])
        offsets = np.linalg.solve(system, weighted @ (guesses - guesses[0]))
        residuals = effects(target) - guesses[0, rows] - surprises[0] - x[rows] @ offsets
        return cls(
            tuple(members), offsets, known * residuals, held_out, fold, source, perturbations
        )

    def ending_chances(self, target: Transitions) -> np.ndarray:
        """`[N]`: that each row ends its episode, by the member that left it out."""
        found = np.empty(len(target))
        for k, member in enumerate(self.members):
            held = self.fold == k
            found[held] = member.termination(member.arrivals(target)[held])
        return found

    def first(self) -> "Ensemble":
        """With the first member alone."""
        parts = {name: getattr(self, name)[:1] for name in ("members", "offsets", "residuals")}
        return replace(self, **parts)

    def roll_out(
        self,
        act: Act,
        starts: np.ndarray,
        horizon: int,
        noise: Callable[[int], np.ndarray],
        weights: np.ndarray,
        twins: int = 1,
    ) -> Trajectories:
        """Play B episodes in each member, all in one batch.

        Args:
            act: The policy.
            starts: First observations `[K, B, D]`.
            horizon: H, the most steps.
            noise: From a step to what is added to its effects, `[K, B, 1 + D]`.
            weights: Perturbations `[K, W, F, 1 + D]`, for the last W episodes of each member.
            twins: The batch is this many equal parts, which round whole-number columns alike.
        """
        model, shape = self.members[0], starts.shape[:2]
        seen, alive = [starts.reshape(-1, starts.shape[2]).astype(np.float32)], [np.ones(shape)]
        done, rewards, doubts, plain = [], [], [], shape[1] - weights.shape[1]
        rngs = [np.random.default_rng(0x5EED) for _ in range(twins)]
        for step in range(horizon):
            now = seen[-1]
            actions = act(now)
            mean = model.predict(now, actions)
            x = self.perturbations.features(model.source, now, actions).reshape(*shape, -1)
            moves = noise(step) + x @ self.offsets
            moves[:, plain:] += (x[:, plain:, None] @ weights)[:, :, 0]
            changes = moves[..., 1:].reshape(now.shape) + mean.next_observations - now
            parts = (table.reshape(twins, -1, now.shape[1]) for table in (now, changes))
            seen.append(np.vstack(list(map(model.columns.shifted, *parts, rngs))))
            done.append(actions)
            doubts.append(mean.uncertainty.reshape(shape))
            earned = mean.rewards + model.surprise(now, actions, seen[-1], mean)
            rewards.append((moves[..., 0] + earned.reshape(shape)) * alive[-1])
            alive.append(alive[-1] * (1 - model.termination(seen[-1]).reshape(shape)))
        return Trajectories(
            np.stack(seen).reshape(-1, *starts.shape),
            np.stack(done).reshape(horizon, *shape, *done[0].shape[1:]),
            *map(np.stack, (rewards, alive[:-1], doubts)),
        )


def _surprises(model: TargetModel, target: Transitions) -> np.ndarray:
    """`[N, 1 + D]`: the part of each row's residual that a rollout works out for itself."""
    step = target.observations, target.actions
    found = model.surprise(*step, model.arrivals(target), model.predict(*step))
    return np.pad(found[:, None], ((0, 0), (0, model.source.size)))

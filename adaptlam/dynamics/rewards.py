"""How rewards are corrected.

A reward is usually the same function of where a step arrives in both domains. So it first follows
the moved observation through the source's own models, and only the rest is fitted on the target.
"""

from dataclasses import dataclass

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.source import SourceModel, inverse, spread

# In held-out errors: a difference begins to count as real at the first, and fully at the second.
DOUBTFUL, SURE = 2, 4
# The source's models of the reward are taken to be off by this share of its spread.
MODEL_ERROR = 0.05
# Sensor noise counts against the views that see s′, and the whole step's has seen no moved step.
HANDICAPS = (1, 1.3, 2)
MOST_OWN_ERRORS = 1.5


def choose_view(source: SourceModel, inputs: np.ndarray, target: Transitions) -> int:
    """Which `view` of `SourceModel.reward` holds in the target.

    In a source with little noise all three fit, since s′ follows from (s, a).
    """
    after = target.next_observations
    misses = np.array([target.rewards - source.reward(view, inputs, after) for view in range(3)])
    # An offset counts for little, as it may be a true difference in reward.
    scores = misses.var(axis=1) + 0.1 * np.square(misses.mean(axis=1))
    return int(np.argmin(scores * HANDICAPS))


def differs(source: SourceModel, misses: np.ndarray, left: np.ndarray) -> bool:
    """Whether the target's reward is another function, by more than the source's model errs.

    `misses` `[N]` are that model's on the target, and `left` `[N]` what a linear fit leaves.
    """
    usual = np.median(np.abs(misses - np.median(misses)))
    beyond_own = usual > MOST_OWN_ERRORS * source.reward_errors.min()
    return bool(beyond_own and np.abs(left).mean() > model_error(source))


def model_error(source: SourceModel) -> float:
    return MODEL_ERROR * float(source.forward(source.sample).effects[:, 0].std())


@dataclass(frozen=True, eq=False)
class Reach:
    """How far from the target's rows a fitted difference in reward applies.

    A small one, or one where the source has few rows, is mostly the source model's own error at
    that place, and would be wrong anywhere else.
    """

    centre: np.ndarray
    whitening: np.ndarray
    """Takes nine in ten of the target's centred observations inside the unit ball."""
    level: float
    """The mean difference at the target's rows."""
    far_level: float
    """Never higher than `level`, so that it cannot pay to leave the logs just to escape it."""
    far_share: float
    """How much of the variation about `level` holds everywhere."""

    @classmethod
    def fit(
        cls, source: SourceModel, target: Transitions, shifts: np.ndarray, misses: np.ndarray
    ) -> "Reach":
        """From the fitted difference `[N]` at the target's rows, and its held-out errors `[N]`."""
        seen = target.observations.astype(np.float64)
        centre = seen.mean(axis=0)
        per_unit = inverse(np.maximum(spread(seen), source.forward.scale[: source.size]))
        x = (seen - centre) * per_unit
        sizes, axes = np.linalg.eigh(x.T @ x / len(x))
        whitening = per_unit[:, None] * axes / np.sqrt(sizes + 1e-3)
        radius = np.quantile(np.linalg.norm((seen - centre) @ whitening, axis=1), 0.9)
        low, high = np.quantile(source.sample[:, : source.size], [0.02, 0.98], axis=0)
        covered = ((low <= seen) & (seen <= high)).mean(axis=0).min()
        doubt = max(np.sqrt(np.square(misses).mean()), model_error(source), 1e-300)
        level = shifts.mean()
        believed = np.interp([abs(level) / doubt, shifts.std() / doubt], [DOUBTFUL, SURE], [0, 1])
        believed *= np.interp(covered, [0.5, 0.8], [0, 1])
        far_level = min(level, believed[0] * level)
        return cls(centre, whitening / max(radius, 1e-6), level, far_level, believed[1])

    def limit(self, observations: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """What to add to the rewards `[N]` at `observations`, given the fitted difference there."""
        distance = np.square((observations - self.centre) @ self.whitening).sum(axis=1)
        near = 1 / np.maximum(distance, 1) ** 2
        far = self.far_level + self.far_share * (shifts - self.level)
        return near * shifts + (1 - near) * far

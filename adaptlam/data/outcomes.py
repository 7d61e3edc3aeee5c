"""The actions, rewards and ends of checked steps, which every reader joins with observations."""

from dataclasses import dataclass

import numpy as np

from adaptlam.data import actions as action_forms
from adaptlam.data.transitions import Transitions
from adaptlam.settings.fields import ActionKind

# Dropped rows hold the reward if they have this share of it, and this many times their due.
NOTABLE_SHARE, NOTABLE_FACTOR = 0.05, 5


@dataclass
class Outcomes:
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    ends: np.ndarray
    costs: np.ndarray | None
    warnings: list[str]

    @classmethod
    def checked(
        cls,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
        ends: np.ndarray,
        action_kind: ActionKind | None,
        costs: np.ndarray | None = None,
    ) -> "Outcomes":
        """From finite `actions` `[N, ...]`, `rewards` and `costs` `[N]`, and two masks `[N]`."""
        actions, warnings = action_forms.canonical(actions, action_kind)
        ends = np.append((ends | terminated)[:-1], True)
        costs = None if costs is None else costs.astype(np.float32)
        return cls(actions, rewards.astype(np.float32), terminated, ends, costs, warnings)

    def with_frames(
        self, frames: np.ndarray, index: np.ndarray, next_index: np.ndarray
    ) -> Transitions:
        discrete = self.actions.ndim == 1
        return Transitions(
            frames=frames,
            frame_index=index,
            next_frame_index=next_index,
            actions=self.actions,
            rewards=self.rewards,
            costs=self.costs,
            terminated=self.terminated,
            truncated=self.ends & ~self.terminated,
            action_size=int(self.actions.max()) + 1 if discrete else self.actions.shape[1],
            warnings=tuple(self.warnings),
        )


def lost_reward(dropped: np.ndarray, kept: np.ndarray, what: str) -> list[str]:
    """A warning if the rewards of the `dropped` rows, which are `what`, stand out from the rest."""
    dropped, kept = (own[own == own].astype(np.float64) for own in (dropped, kept))
    if not dropped.any() or not len(kept):
        return []
    # A constant reward on every step says nothing of the task.
    usual = np.median(kept)
    lost, left = np.abs(dropped - usual) * (dropped != 0), np.abs(kept - usual)
    if lost.sum() <= NOTABLE_SHARE * left.sum() or lost.mean() <= NOTABLE_FACTOR * left.mean():
        return []
    return [
        f"Rewards that sum to {dropped.sum():g} were dropped, and those kept sum to "
        f"{kept.sum():g}. They are on {what}. If the task pays there, log the observation that "
        "follows each reward, or flag those steps as terminal."
    ]

"""The actions, rewards and ends of checked steps, which every reader joins with observations."""

from dataclasses import dataclass

import numpy as np

from adaptlam.data import checks
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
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
        actions, warnings = canonical(actions, action_kind)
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


def canonical(array: np.ndarray, kind: ActionKind | None) -> tuple[np.ndarray, list[str]]:
    """Actions as int64 `[N]` or float32 `[N, A]`, with a warning where the kind was a guess."""
    table = array.reshape(len(array), -1)
    single = table.shape[1] == 1
    could_be_ids = single and checks.is_whole(table)
    warnings = []
    if kind == "discrete" and not could_be_ids:
        raise InputError(
            "'actions' is not one column of whole numbers, so it cannot be discrete. "
            "Drop --action-kind discrete, or store one action id per row."
        )
    if kind is None:
        floats = table.dtype.kind == "f"
        kind = "discrete" if could_be_ids and not (floats and table.min() < 0) else "continuous"
        if could_be_ids and floats:
            other = "continuous" if kind == "discrete" else "discrete"
            warnings.append(
                f"'actions' is one column of whole-number floats and was read as {kind}; "
                f"--action-kind {other} overrides that."
            )
        elif not single and not floats:
            warnings.append(
                f"'actions' has {table.shape[1]} integer columns and was read as continuous; "
                "for discrete actions, store one id per row."
            )
    if kind == "discrete":
        return checks.categories("actions", table[:, 0], "pass --action-kind continuous"), warnings
    return table.astype(np.float32, copy=False), warnings

"""What `inspect` says about a dataset."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from adaptlam.data.transitions import Interpretation, ObservationKind, Transitions
from adaptlam.settings.fields import ActionKind

FIRST_TRANSITIONS = 5


class Transition(BaseModel):
    observation: list[float] | int | None
    """A vector, a state id, or None for an image."""
    action: list[float] | int
    reward: float
    next_observation: list[float] | int | None
    terminated: bool
    truncated: bool


class Summary(BaseModel):
    name: str
    transitions: int
    episodes: int
    terminal_episodes: int
    observation_kind: ObservationKind
    observation_shape: tuple[int, ...]
    action_kind: ActionKind
    action_size: int
    period: float | None
    """Seconds from one step to the next, where that is known."""
    has_rewards: bool
    mean_return: float
    reward_range: tuple[float, float]
    mean_cost: float | None
    """The mean over episodes of the sum of their costs, where the dataset has costs."""
    warnings: tuple[str, ...]
    interpretation: Interpretation | None
    first_transitions: list[Transition]


def summarise(data: Transitions) -> Summary:
    return Summary(
        name=data.name,
        transitions=len(data),
        episodes=data.episodes,
        terminal_episodes=int(data.terminated.sum()),
        observation_kind=data.observation_kind,
        observation_shape=data.observation_shape,
        action_kind=data.action_kind,
        action_size=data.action_size,
        period=data.period,
        has_rewards=data.has_rewards,
        mean_return=float(data.returns().mean()),
        reward_range=(float(data.rewards.min()), float(data.rewards.max())),
        mean_cost=None if data.costs is None else data.costs.sum(dtype=float) / data.episodes,
        warnings=data.warnings,
        interpretation=data.interpretation,
        first_transitions=[_transition(data, row) for row in range(len(data))[:FIRST_TRANSITIONS]],
    )


def _transition(data: Transitions, row: int) -> Transition:
    def plain(values: np.ndarray) -> Any:
        # By way of text, a float32 0.1 does not become 0.10000000149.
        return values.astype(str).astype(float).tolist() if values.ndim else values.item()

    frames = data.frames[[data.frame_index[row], data.next_frame_index[row]]]
    seen = [None, None] if data.observation_kind == "image" else list(map(plain, frames))
    return Transition(
        observation=seen[0],
        action=plain(data.actions[row]),
        reward=plain(data.rewards[row : row + 1])[0],
        next_observation=seen[1],
        terminated=data.terminated[row],
        truncated=data.truncated[row],
    )

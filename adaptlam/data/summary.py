"""What `inspect` says about a dataset."""

from pydantic import BaseModel

from adaptlam.data.transitions import ObservationKind, Transitions
from adaptlam.settings.fields import ActionKind


class Summary(BaseModel):
    name: str
    transitions: int
    episodes: int
    terminal_episodes: int
    observation_kind: ObservationKind
    observation_shape: tuple[int, ...]
    action_kind: ActionKind
    action_size: int
    mean_return: float
    reward_range: tuple[float, float]
    mean_cost: float | None
    """The mean over episodes of the sum of their costs, where the dataset has costs."""
    warnings: tuple[str, ...]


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
        mean_return=float(data.returns().mean()),
        reward_range=(float(data.rewards.min()), float(data.rewards.max())),
        mean_cost=None if data.costs is None else data.costs.sum(dtype=float) / data.episodes,
        warnings=data.warnings,
    )

"""What is known of a plant before any fitting, and the inputs that its models see."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions

RewardFunction = Callable[[Tensor, Tensor], Tensor]
"""From a step's inputs `[N, I]` and next observations `[N, D]` to its rewards `[N]`."""


@dataclass(frozen=True)
class Plant:
    """A step's *inputs* `[N, I]` are its observation `[N, D]`, its action `[N, A]` and its past.

    A discrete action is one-hot. The past is each earlier step's change of observation and its
    action, the latest first.
    """

    layout: Layout
    memory: int = 0
    """How many past steps a model sees."""
    replayed: tuple[int, ...] = ()
    """The observation's columns that no action affects. They are read from the logs."""
    reward: RewardFunction | None = None
    """If it is known, no reward is fitted."""

    @property
    def size(self) -> int:
        """D"""
        return self.layout.observation_shape[0]

    @property
    def actions(self) -> slice:
        """The action's place among the inputs."""
        return slice(self.size, self.size + self.layout.action_size)

    @property
    def predicted(self) -> np.ndarray:
        """`[D]`: whether a column is not replayed."""
        return ~np.isin(np.arange(self.size), self.replayed)

    def coded(self, actions: Tensor) -> Tensor:
        """`[N, A]`, from continuous actions or from choices `[N]`."""
        if self.layout.discrete:
            actions = actions[:, None] == torch.arange(self.layout.action_size)
        return actions.double()

    def inputs(self, data: Transitions, rows: np.ndarray | None = None) -> Tensor:
        """Of logged rows. Before an episode, the plant is taken to rest under its first action."""
        now = np.arange(len(data)) if rows is None else rows

        def step(at: np.ndarray) -> tuple[Tensor, Tensor]:
            seen = torch.tensor(data.frames[data.frame_index[at]], dtype=torch.float64)
            return seen, self.coded(torch.tensor(data.actions[at]))

        parts = [*step(now)]
        later = parts[0]
        for back in range(1, self.memory + 1):
            first = np.searchsorted(data.episode_ids, data.episode_ids[now])
            seen, done = step(np.maximum(now - back, first))
            parts += [later - seen, done]
            later = seen
        return torch.cat(parts, dim=1)

    def past_after(self, inputs: Tensor, after: Tensor) -> Tensor:
        """The past of the step that follows these `inputs`, which led to `after` `[N, D]`."""
        past = torch.cat([after - inputs[:, : self.size], inputs[:, self.size :]], dim=1)
        return past[:, : self.memory * self.actions.stop]

    def inputs_after(self, inputs: Tensor, after: Tensor) -> Tensor:
        """Those of the step that follows, if the action is held."""
        return torch.cat([after, inputs[:, self.actions], self.past_after(inputs, after)], dim=1)

    def with_actions(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """The inputs with other coded actions, `[N, A]` or `[A]`."""
        before, past = inputs[:, : self.size], inputs[:, self.actions.stop :]
        return torch.cat([before, actions.expand(len(inputs), -1), past], dim=1)

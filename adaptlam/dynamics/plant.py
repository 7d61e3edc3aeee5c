"""The inputs that a plant's models see, and the effects that they predict."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adaptlam.data.formula import Formula, Steps, formula_of
from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.sizes import spread
from adaptlam.networks import past as window


@dataclass(frozen=True)
class Plant:
    """A step's *inputs* `[N, I]` are its observation `[N, D]`, its coded action and its past.

    After those come the cosine and sine of each cyclic column. Its *effects* `[N, 1 + D]` are its
    reward, then its change of observation.
    """

    layout: Layout

    @property
    def size(self) -> int:
        """D"""
        return self.layout.observation_shape[0]

    @property
    def actions(self) -> slice:
        """The action's place among the inputs."""
        return slice(self.size, self.size + self.layout.action_size)

    @property
    def past(self) -> slice:
        return slice(self.actions.stop, self.actions.stop + self.layout.past_size)

    @property
    def action_places(self) -> np.ndarray:
        """`[1 + memory, A]`: among the inputs, of the step's action and then of earlier ones."""
        steps = np.arange(1 + self.layout.memory)[:, None]
        return np.arange(self.size, self.actions.stop) + steps * self.actions.stop + (steps > 0)

    @property
    def predicted(self) -> np.ndarray:
        """`[D]`: whether a column is predicted. A disturbance is replayed from the logs instead."""
        return ~np.isin(np.arange(self.size), self.layout.disturbances)

    @property
    def fitted(self) -> np.ndarray:
        """`[1 + D]`: the effects that are learnt. The others count as 0."""
        return np.append(self.reward is None, self.predicted)

    @property
    def reward(self) -> Formula | None:
        return formula_of("reward", self.layout)

    def coded(self, actions: Tensor) -> Tensor:
        return window.coded(self.layout, actions).double()

    def joined(self, seen: Tensor, coded: Tensor, past: Tensor) -> Tensor:
        """The inputs, from their parts."""
        angles = [seen[:, [c.column]] * (2 * np.pi / c.period) for c in self.layout.cyclic]
        return torch.cat([seen, coded, past, *map(torch.cos, angles), *map(torch.sin, angles)], 1)

    def inputs(self, data: Transitions, rows: np.ndarray | None = None) -> Tensor:
        """Of logged rows."""
        rows = np.arange(len(data)) if rows is None else rows
        seen = torch.tensor(data.frames[data.frame_index[rows]], dtype=torch.float64)
        past = window.of_rows(self.layout, data, rows).double()
        return self.joined(seen, self.coded(torch.tensor(data.actions[rows])), past)

    def effects(self, data: Transitions) -> np.ndarray:
        """Of logged rows. An unknown change is the others' mean, which leaves that as it is."""
        changes = self.layout.change(data.observations.astype(np.float64), data.next_observations)
        known = data.next_known
        changes[~known] = changes[known].sum(axis=0) / max(known.sum(), 1)
        return np.column_stack([data.rewards, changes]) * self.fitted

    def effect_scales(self, target: Transitions) -> np.ndarray:
        """`[1 + D]`: how much each effect varies in the target."""
        # A clock's change varies by rounding alone.
        least = np.append(0, 1e-3 * spread(target.visited))
        return np.maximum(spread(self.effects(target)), least) * self.fitted

    def past_after(self, inputs: Tensor, after: Tensor) -> Tensor:
        """The past of the step that follows these `inputs`, which led to `after` `[N, D]`."""
        before, actions = inputs[:, : self.size], inputs[:, self.actions]
        return window.following(self.layout, inputs[:, self.past], before, actions, after)

    def inputs_after(self, inputs: Tensor, after: Tensor) -> Tensor:
        """Those of the step that follows, if the action is held."""
        return self.joined(after, inputs[:, self.actions], self.past_after(inputs, after))

    def with_actions(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """The inputs with other coded actions, `[N, A]` or `[A]`."""
        before, rest = inputs[:, : self.size], inputs[:, self.actions.stop :]
        return torch.cat([before, actions.expand(len(inputs), -1), rest], dim=1)

    def evaluate(self, formula: Formula, inputs: Tensor, after: Tensor) -> Tensor:
        """`[N]`, for steps that lead to `after` `[N, D]`."""
        seen, actions = inputs[:, : self.size], inputs[:, self.actions]
        earlier, done = seen, actions
        if formula.uses("previous"):
            filled, changes, past_actions = window.parts(self.layout, inputs[:, self.past])
            earlier = self.layout.wrapped(seen - changes[:, 0])
            done = torch.where(filled > 0, past_actions[:, 0], actions)
        if self.layout.discrete:
            actions, done = (x.argmax(dim=1, keepdim=True).double() for x in (actions, done))
        steps = Steps(*(part.view_as(part) for part in (seen, actions, after, earlier, done)))
        # A root at 0, or the branch that `where` does not take, would make every earlier slope NaN.
        for part in (part for part in steps if part.requires_grad):
            part.register_hook(
                lambda slopes: slopes if slopes is None else slopes.nan_to_num(0, 0, 0)
            )
        return formula(steps, torch)

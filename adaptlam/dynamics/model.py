"""The model of the target: a source's model, plus a difference fitted on the logs.

Correcting, scoring and assessing all call it, and every rollout is made by `PlantModel.roll_out`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from adaptlam.data.formula import formula_of
from adaptlam.data.mixing import concatenate
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.columns import Columns, censoring, uncensored
from adaptlam.dynamics.difference import Features
from adaptlam.dynamics.endings import Endings, log_odds
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.reward import Reward
from adaptlam.dynamics.source import SourceModel
from adaptlam.networks import past as window

PIECE = 4096
Array = TypeVar("Array", Tensor, np.ndarray)
Members = Tensor | int
"""One member for all steps, or one `[N]` for each."""


class State(NamedTuple):
    """Of N episodes."""

    observations: Tensor
    """`[N, D]`"""
    past: Tensor
    """As `Plant` describes it."""
    rows: Tensor
    """`[N]`: the logged row whose replayed columns and residuals the next step meets."""
    members: Members
    weights: Tensor
    """Of the difference, for all the episodes or for each."""


class Step(NamedTuple):
    state: State
    rewards: Tensor
    endings: Tensor
    """`[N]`: the chance that the step ends its episode."""


class Trajectories(NamedTuple, Generic[Array]):
    """H steps of N episodes."""

    observations: Array
    """`[H + 1, N, D]`"""
    actions: Array
    """`[H, N]` or `[H, N, A]`"""
    rewards: Array
    """`[H, N]`"""
    alive: Array
    """`[H, N]`: the chance that the episode has not ended before the step."""
    inputs: Array
    """`[H, N, I]`"""


@dataclass(frozen=True, eq=False)
class PlantModel:
    """It has M members. Member 0 is fitted on all the logs, and each other one without a fold."""

    source: SourceModel
    features: Features
    logs: Transitions
    held_out: np.ndarray
    """`[N]`: the member that was not fitted on each logged row, or 0 for a row of the source."""
    weights: Tensor
    """`[M, 1 + D, F]`: the difference."""
    columns: Columns
    reward: Reward | None
    """None where the plant's is known."""
    endings: Endings
    arrivals: Tensor
    """`[N, D]`: each logged row's next observation, or the predicted one where that is unknown."""

    @property
    def plant(self) -> Plant:
        return self.features.plant

    @property
    def folds(self) -> np.ndarray:
        """`[M - 1, N]`: the logged rows that each member after the first left out."""
        return self.held_out == np.unique(self.held_out)[:, None]

    @cached_property
    def inputs(self) -> Tensor:
        """Of the logs."""
        return self.plant.inputs(self.logs)

    @cached_property
    def residuals(self) -> Tensor:
        """`[M, N, 1 + D]`: each logged effect less each member's, whose reward sees the arrival."""
        rewards, found = torch.tensor(self.logs.rewards, dtype=torch.float64), []
        known, logged = torch.tensor(self.logs.next_known[:, None]), torch.tensor(self.held_out > 0)
        given = self._mean(self.inputs, 0 * self.weights[0])
        for member, weights in enumerate(self.weights):
            missed = logged * (rewards - self.rewards(self.inputs, self.arrivals, member))
            expected = torch.where(logged[:, None], self._mean(self.inputs, weights), given)
            moved = self.plant.layout.change(expected, self.arrivals)
            found.append(torch.cat([missed[:, None], known * moved], dim=1))
        return torch.stack(found) * torch.tensor(self.plant.fitted)

    @property
    def errors(self) -> np.ndarray:
        """`[N, 1 + D]`: each row's residual by the member that was not fitted on it."""
        return self.residuals.numpy()[self.held_out, np.arange(len(self.logs))]

    def with_source_rows(self, source: Transitions) -> "PlantModel":
        """With these after the logs, as starts, disturbances and the source model's residuals."""
        known = source.next_known[:, None]
        arrivals = torch.tensor(np.where(known, source.next_observations, source.observations))
        if self.logs.costs is not None and source.costs is None:
            source = replace(source, costs=np.full(len(source), np.nan, np.float32))
        return replace(
            self,
            logs=concatenate([self.logs, source]),
            held_out=np.pad(self.held_out, (0, len(source))),
            arrivals=torch.cat([self.arrivals, arrivals]),
        )

    def reset(
        self,
        rows: np.ndarray,
        members: np.ndarray | int = 0,
        perturbations: Tensor | None = None,
        starts: Tensor | None = None,
    ) -> State:
        """Start N episodes at logged `rows`, with their past.

        Args:
            members: The one that plays all the episodes, or each.
            perturbations: `[N, 1 + D, F]`, added to the weights of each episode's member.
            starts: Inputs to start from instead. The rows then give only disturbances and noise.
        """
        inputs = self.inputs[rows] if starts is None else starts
        chosen = members if isinstance(members, int) else torch.tensor(members)
        weights = self.weights[chosen] + (0 if perturbations is None else perturbations)
        observations, past = inputs[:, : self.plant.size], inputs[:, self.plant.past]
        return State(observations, past, torch.tensor(rows), chosen, weights)

    def positions(self, state: State) -> np.ndarray | None:
        """`[N, A]`: the last action before episodes that start in mid-run, and NaN for the others.

        None if every one starts afresh.
        """
        layout, history = self.plant.layout, self.logs.history
        if layout.memory:
            filled, _, actions = window.parts(layout, state.past)
            last, running = actions[:, 0].numpy(), filled[:, 0].numpy() > 0
        else:
            places = history.places[state.rows.numpy()]
            last = self.plant.coded(torch.tensor(history.actions[places - 1])).numpy()
            running = history.elapsed[places] > 0
        return np.where(running[:, None], last, np.nan) if running.any() else None

    def step(self, state: State, actions: Tensor, noise: bool = True) -> Step:
        """One step, which is differentiable in the state and in continuous actions.

        Its noise is the residual of a logged row. So from a logged start, the logged actions
        reproduce the logs, and another policy meets the disturbances that they met.
        """
        inputs, following = self._advance(state, actions, noise)
        after = following.observations
        rewards = self._earned(state, inputs[None], after[None], noise)[0]
        return Step(following, rewards, self.endings.chance(self.source, after))

    def roll_out(
        self, act: Callable[[State], Tensor], state: State, steps: int, noise: bool = True
    ) -> Trajectories[Tensor]:
        """`act` is called once a step, and row i of the state is always episode i."""
        seen, taken, first = [state.observations], [], state
        for _ in range(steps):
            actions = act(state)
            inputs, state = self._advance(state, actions, noise)
            seen.append(state.observations)
            taken.append((actions, inputs))
        # No step depends on rewards or endings, and all at once they take far fewer calls.
        observations, (done, given) = torch.stack(seen), map(torch.stack, zip(*taken, strict=True))
        rewards = self._earned(first, given, observations[1:], noise)
        ending = self.endings.chance(self.source, observations[1:-1].flatten(0, 1))
        alive = torch.cat([torch.ones_like(rewards[:1]), 1 - ending.view_as(rewards[1:])])
        return Trajectories(observations, done, rewards, alive.cumprod(dim=0), given)

    def _earned(self, first: State, inputs: Tensor, after: Tensor, noise: bool) -> Tensor:
        """`[H, N]`: the rewards of steps `[H, N, ...]` that began in the state `first`."""
        members, steps = first.members, len(inputs)
        each = members if isinstance(members, int) else members.repeat(steps)
        rewards = self.rewards(inputs.flatten(0, 1), after.flatten(0, 1), each).view(steps, -1)
        if self.reward is None:
            return rewards
        features = self.features(inputs.flatten(0, 1)).unflatten(0, rewards.shape)
        rewards = rewards + (features * first.weights[..., 0, :]).sum(dim=2)
        rows = (first.rows + torch.arange(steps)[:, None]) % len(self.logs)
        return rewards + self.residuals[members, rows, 0] if noise else rewards

    def _advance(self, state: State, actions: Tensor, noise: bool) -> tuple[Tensor, State]:
        """The step's inputs, and the state that follows."""
        before, rows, plant = state.observations, state.rows, self.plant
        coded = plant.coded(actions)
        inputs = plant.joined(before, coded, state.past)
        effects = self._effects(inputs, state.weights)
        after = self._saturated(before + effects[:, 1:])
        if noise:
            after = after + self.residuals[state.members, rows, 1:]
            if self.columns.restricted:
                after = self.columns.shifted(before, after - before, self.dither[rows])
        after = self._possible(after, self.arrivals[rows] if plant.layout.disturbances else after)
        past = window.following(plant.layout, state.past, before, coded, after)
        return inputs, State(after, past, (rows + 1) % len(self.logs), *state[3:])

    def play(
        self, act: Callable[[np.ndarray], np.ndarray], state: State, steps: int
    ) -> Trajectories[np.ndarray]:
        """`roll_out`, for a policy on arrays."""
        paths = self.roll_out(
            lambda now: torch.tensor(act(now.observations.float().numpy())), state, steps
        )
        return Trajectories(*(part.numpy() for part in paths))

    def replay(self, state: State, steps: int) -> Trajectories[Tensor]:
        """`roll_out` under the actions that the logs took next, with no noise."""
        rows = state.rows.numpy() + np.arange(steps)[:, None]
        actions = iter(torch.tensor(self.logs.actions[rows]))
        return self.roll_out(lambda _: next(actions), state, steps, noise=False)

    def predict(self, inputs: Tensor, member: int = 0) -> Tensor:
        """The mean effects `[N, 1 + D]`."""
        given, before = self.source.predict(inputs), inputs[:, : self.plant.size]
        moved = self._mean(inputs, self.weights[member])
        rewards = given[:, 0]
        if self.reward:
            rewards = self._moved_rewards(inputs, rewards, before + given[:, 1:], moved, member)
        return torch.cat([rewards[:, None], moved - before], dim=1)

    def rewards(self, inputs: Tensor, after: Tensor, members: Members) -> Tensor:
        if self.reward:
            return self.reward(inputs, after, members)
        assert self.plant.reward
        return self.plant.evaluate(self.plant.reward, inputs, after)

    def correct(self, data: Transitions, member: int = 0) -> Transitions:
        """The source's rows, in order, with the rewards, moves and endings of the target.

        Each row keeps its own noise. An episode still ends where it did, and also at a row that has
        been moved into an ending.
        """
        rng, rows = np.random.default_rng([self.source.seed, 0xC0]), np.arange(len(data))
        pieces = np.array_split(rows, -(-len(rows) // PIECE))
        moved = [self._move(data, piece, member, rng) for piece in pieces]
        rewards, after, terminated = (torch.cat(part).numpy() for part in zip(*moved, strict=True))
        corrected, cost = (
            data.between(data.observations, after),
            formula_of("cost", self.plant.layout),
        )
        return replace(
            corrected,
            rewards=rewards.astype(data.rewards.dtype),
            costs=cost.of_rows(corrected) if cost else data.costs,
            terminated=terminated,
            truncated=(data.truncated | data.terminated) & ~terminated,
        )

    def _move(
        self, data: Transitions, rows: np.ndarray, member: int, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        inputs, logged = self.plant.inputs(data, rows), data.frames[data.next_frame_index[rows]]
        known, changes = data.next_known[rows], self.source.forward(inputs)[:, 1:]
        expected = (inputs[:, : self.plant.size] + changes).numpy()
        # A row that was stopped by a limit moves from where it was heading.
        sides = censoring(logged, known, self.source.saturation.numpy())[:, 1:]
        free = torch.tensor(uncensored(logged, expected, sides))
        after = torch.tensor(np.where(known[:, None], logged, expected))
        shifts = self.features(inputs) @ self.weights[member, 1:].T
        moved = self.columns.shifted(free, shifts, torch.tensor(rng.random(free.shape)))
        moved = self._possible(moved, after)
        earned = torch.tensor(data.rewards[rows])
        rewards = self._moved_rewards(inputs, earned, after, moved, member)
        # A flag changes only where the model changes its mind, so that its own errors cancel.
        ended = log_odds(self.source, after) > 0
        ends = self.endings.chance(self.source, moved) > 0.5
        flags = torch.where(ended == ends, torch.tensor(data.terminated[rows]), ends)
        return rewards, moved.float(), flags

    def _moved_rewards(
        self, inputs: Tensor, rewards: Tensor, after: Tensor, moved: Tensor, member: int
    ) -> Tensor:
        """Of source steps that earned `rewards` on reaching `after`, and now reach `moved`."""
        if self.reward is None or self.reward.differs:
            return self.rewards(inputs, moved, member)
        # The source's own rewards are exact, and its model's errors mostly cancel from a change.
        old, new = (self.source.reward(self.reward.on_arrival, inputs, s) for s in (after, moved))
        return rewards + new - old + self.reward.shift

    def _possible(self, after: Tensor, replayed: Tensor) -> Tensor:
        """Within the columns' bounds, and with the disturbances of `replayed` `[N, D]`."""
        after = self.plant.layout.wrapped(after)
        if self.plant.layout.disturbances:
            after = torch.where(self._predicted, after, replayed)
        # The gradient passes the bounds by, so that it still leads back from them.
        after.detach().clamp_(*self.columns.bounds)
        return after

    @cached_property
    def _predicted(self) -> Tensor:
        return torch.tensor(self.plant.predicted)

    def _effects(self, inputs: Tensor, weights: Tensor) -> Tensor:
        """`[N, 1 + D]`: the source's, plus what the weights add."""
        return self.source.forward(inputs) + (self.features(inputs)[:, None] @ weights.mT).squeeze(
            1
        )

    def _mean(self, inputs: Tensor, weights: Tensor) -> Tensor:
        """The next observation `[N, D]`."""
        return self._saturated(inputs[:, : self.plant.size] + self._effects(inputs, weights)[:, 1:])

    def _saturated(self, after: Tensor) -> Tensor:
        return after if self._saturation is None else after.clamp(*self._saturation)

    @cached_property
    def _saturation(self) -> tuple[Tensor, ...] | None:
        """A column that saturates in the source does so here, at the furthest value in either."""
        given = self.source.saturation
        limits = torch.where(given.isfinite(), self.columns.bounds, given)
        return limits.unbind() if given.isfinite().any() else None

    @cached_property
    def dither(self) -> Tensor:
        """`[N, D]`. It goes with the logged row, so that policies meet the same rounding."""
        return torch.tensor(np.random.default_rng(0x5EED).random(self.arrivals.shape))

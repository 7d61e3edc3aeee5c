"""The rollouts behind one assessment, all in one batch, of any function as the policy."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from adaptlam.assessment.actions import Actions
from adaptlam.data.formula import Formula
from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.model import PlantModel, State, Trajectories
from adaptlam.dynamics.perturbations import Perturbations
from adaptlam.dynamics.plant import Plant
from adaptlam.errors import InputError

# Pairs of opposite perturbations, and the episodes played under each.
PAIRS, EACH = 16, 4

Act = Callable[[np.ndarray], np.ndarray]
"""Observations `[N, D]` to actions `[N]` or `[N, A]`. Row i is one episode from call to call."""
Start = Callable[[PlantModel, State], Act]
"""Begins the episodes of a state."""
Function = Callable[[np.ndarray], Any]
# An action is beyond the data once it is this share of the data's range outside it.
BEYOND_DATA = 0.1


class Totals(NamedTuple):
    """Of something that adds up over an episode, such as reward, from E logged starts."""

    by_member: np.ndarray
    """`[H, K, E]`: each step's, in each of the K members that left a fold out."""
    shifts: np.ndarray
    """`[draws]`: how each perturbation changes the mean total."""


@dataclass(frozen=True)
class Simulation:
    """E episodes in each member, then under each variant of the actions, then perturbed."""

    paths: Trajectories[np.ndarray]
    episodes: int
    members: int
    perturbed: np.ndarray
    """`[draws, each]`: the place in the batch of each perturbed episode's unperturbed twin."""

    @classmethod
    def run(
        cls,
        perturbations: Perturbations,
        start: Start,
        rows: np.ndarray,
        horizon: int,
        actions: Actions | None = None,
        starts: Tensor | None = None,
    ) -> "Simulation":
        """From the logged `rows` `[E]`, or from `starts` as in `PlantModel.reset`."""
        model, episodes = perturbations.model, len(rows)
        members, each = len(model.weights) - 1, min(EACH, episodes)
        plain, varied = members * episodes, episodes * (len(actions.variants) if actions else 0)
        # A draw and its opposite play the same episodes.
        pairs = np.arange(PAIRS)[:, None]
        twins = (pairs % members * episodes + (pairs * each + np.arange(each)) % episodes).repeat(
            2, 0
        )
        places = np.append(np.arange(plain + varied) % plain, twins)
        drawn = perturbations.draw(PAIRS, np.random.default_rng(0xA55)).repeat_interleave(each, 0)
        added = torch.cat([drawn.new_zeros(plain + varied, *drawn.shape[1:]), drawn])
        member, episode = np.divmod(places, episodes)
        state = model.reset(
            rows[episode], 1 + member, added, None if starts is None else starts[episode]
        )
        act = start(model, state)
        if actions and varied:
            act = _varied(act, actions, slice(plain, plain + varied), rows)
        return cls(model.play(act, state, horizon), episodes, members, twins)

    @property
    def plain(self) -> slice:
        """The episodes that are neither varied nor perturbed."""
        return slice(self.members * self.episodes)

    def totals(self, values: np.ndarray, steps: np.ndarray | None = None) -> Totals:
        """Of `values` `[H, N]`, in the first `steps` `[E]` of each episode if given."""
        counted = np.arange(len(values))[:, None] < (len(values) if steps is None else steps)
        counted = np.broadcast_to(counted, (len(values), self.episodes))
        plain = values[:, self.plain].reshape(len(values), self.members, -1) * counted[:, None]
        moved = values[:, -self.perturbed.size :].reshape(len(values), *self.perturbed.shape)
        after = (moved * counted[:, self.perturbed % self.episodes]).sum(axis=0)
        return Totals(plain, (after - plain.sum(axis=0).ravel()[self.perturbed]).mean(axis=1))

    @property
    def rewards(self) -> np.ndarray:
        """`[H, N]`: each step's, times the chance that the episode reaches it."""
        return self.paths.rewards * self.paths.alive

    def along(self, formula: Formula, plant: Plant) -> np.ndarray:
        """`[H, N]`: a formula's value in each step, times the chance of reaching that step."""
        paths = self.paths
        both = (torch.tensor(x).flatten(0, 1) for x in (paths.inputs, paths.observations[1:]))
        return plant.evaluate(formula, *both).numpy().reshape(paths.alive.shape) * paths.alive

    def variants(self) -> np.ndarray:
        """The rewards `[V, H, E]` under each variant."""
        rewards = self.rewards[:, self.plain.stop : -self.perturbed.size]
        return rewards.reshape(len(rewards), -1, self.episodes).swapaxes(0, 1)

    def count(self, marked: np.ndarray | bool = True) -> float:
        """How many steps of a plain episode are `marked` `[H, N]`, on average."""
        return float((marked * self.paths.alive)[:, self.plain].sum(axis=0).mean())

    def steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The plain episodes' M steps: observations `[M, D]`, actions, and `alive` `[M]`."""
        parts = self.paths.observations[:-1], self.paths.actions, self.paths.alive
        seen, actions, alive = (p[:, self.plain].reshape(-1, *p.shape[2:]) for p in parts)
        return seen, actions, alive


def _varied(act: Act, actions: Actions, place: slice, rows: np.ndarray) -> Act:
    """`act`, with the variants in `place` of the batch, each from the logged `rows`."""
    logged, steps = actions.logged_departures, itertools.count()
    now, later, beyond = actions.variants.swapaxes(0, 1)[:, :, None]
    pending = np.zeros((len(now), len(rows), logged.shape[1]))

    def varied(seen: np.ndarray) -> np.ndarray:
        done = act(seen)
        departures = actions.departures(seen[place], done[place]).reshape(pending.shape)
        departures -= logged[(rows + next(steps)) % len(logged)]
        excess = actions.excess(done[place]).reshape(pending.shape)
        done[place] += (now * departures + pending + beyond * excess).reshape(done[place].shape)
        pending[:] = later * departures
        return done

    return varied


class Checked:
    """Continuous actions saturate at the bounds that the data declares, or else at its range."""

    def __init__(self, function: Function, layout: Layout, data: Sequence[Transitions]) -> None:
        self._function, self._layout = function, layout
        self.beyond: list[np.ndarray] = []
        """For each call `[N]`: whether the action was one that no dataset has tried."""
        tried = np.concatenate([part.actions for part in data])
        self._choices = np.unique(tried) if layout.discrete else None
        self._tried = np.stack([tried.min(axis=0), tried.max(axis=0)])
        declared = [part.action_bounds for part in data if part.action_bounds is not None]
        self._declared = declared[0] if declared else None

    def start(self, model: PlantModel, state: State) -> Act:
        """A controller that has `reset(previous_action)` is told where the actuator stands."""
        reset = getattr(self._function, "reset", None)
        if callable(reset) and "previous_action" in inspect.signature(reset).parameters:
            if (positions := model.positions(state)) is not None:
                first = model.inputs[state.rows, model.plant.actions].numpy()
                positions = np.where(np.isnan(positions), first, positions)
                positions = positions.argmax(axis=1) if self._layout.discrete else positions
            reset(previous_action=positions)
        return self

    def __call__(self, seen: np.ndarray) -> np.ndarray:
        actions = self._shaped(self._function(seen.copy()), len(seen))
        if self._choices is not None:
            self.beyond.append(~np.isin(actions, self._choices))
            return actions.astype(np.int64)
        if self._declared is not None:
            actions = actions.clip(*self._declared)
        low, high = self._tried
        allowed = actions.clip(low - BEYOND_DATA * (high - low), high + BEYOND_DATA * (high - low))
        self.beyond.append((allowed != actions).any(axis=1))
        return allowed.astype(np.float32)

    def _shaped(self, given: Any, rows: int) -> np.ndarray:
        size, discrete = self._layout.action_size, self._layout.discrete
        shape = (rows,) if discrete else (rows, size)
        try:
            actions = np.asarray(given, dtype=np.float64)
        except (TypeError, ValueError):
            actions = np.empty(0)
        alike = [(rows,), (rows, 1)] if discrete or size == 1 else [shape]
        if actions.shape not in alike:
            raise InputError(
                f"For a batch of {rows} observations the policy must return numbers of shape "
                f"{shape}, not {type(given).__name__} of shape {actions.shape}."
            )
        if not np.isfinite(actions).all():
            raise InputError("The policy returned NaN or infinity. It must return finite actions.")
        if discrete and not np.isin(actions, np.arange(size)).all():
            raise InputError(
                f"The data's actions are whole numbers from 0 to {size - 1}, and the policy "
                "returned others. If they are continuous, pass --action-kind continuous."
            )
        return actions.reshape(shape)

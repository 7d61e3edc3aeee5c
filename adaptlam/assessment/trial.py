"""The rollouts behind one assessment, all in one batch."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from adaptlam.assessment.actions import Actions
from adaptlam.dynamics.model import Trajectories
from adaptlam.dynamics.perturbations import Perturbations

# Pairs of opposite perturbations, and the episodes played under each.
PAIRS, EACH = 16, 4

Act = Callable[[np.ndarray], np.ndarray]
"""Observations `[N, D]` to actions `[N]` or `[N, A]`. Row i is one episode from call to call."""


class Totals(NamedTuple):
    """Of something that adds up over an episode, such as reward, from E logged starts."""

    by_member: np.ndarray
    """`[H, K, E]`: each step's, in each of the K members that left a fold out."""
    shifts: np.ndarray
    """`[draws]`: how each perturbation changes the mean total."""


@dataclass(frozen=True)
class Trial:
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
        act: Act,
        rows: np.ndarray,
        horizon: int,
        actions: Actions | None = None,
        starts: Tensor | None = None,
    ) -> "Trial":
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
        if actions and varied:
            act = _varied(act, actions, slice(plain, plain + varied), rows)
        member, episode = np.divmod(places, episodes)
        state = model.reset(
            rows[episode], 1 + member, added, None if starts is None else starts[episode]
        )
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

"""The rollouts behind one assessment, and the estimates that they give."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adaptlam.scoring.assessment.actions import Actions
from adaptlam.scoring.assessment.ensemble import Act, Ensemble, Trajectories

# For each member: episodes with fresh noise, pairs of perturbations, and episodes under each.
FRESH, PAIRS, EACH = 16, 4, 4


class Outcomes(NamedTuple):
    """Of something that adds up over an episode, such as reward, from E logged starts."""

    own: np.ndarray
    """`[H, K, E]`: with the disturbances that the logged episode met."""
    fresh: np.ndarray
    """`[H, E]`: the mean with other disturbances."""
    shifts: np.ndarray
    """`[draws]`: how each perturbation changes the mean total."""


@dataclass(frozen=True)
class Trial:
    """Each member plays the E episodes with their own noise, again, varied, and perturbed."""

    paths: Trajectories
    episodes: int
    repeats: int
    perturbed: np.ndarray
    """`[K, draws, each]`: the episodes played under each perturbation."""

    @classmethod
    def run(
        cls,
        ensemble: Ensemble,
        act: Act,
        starts: np.ndarray,
        rows: np.ndarray,
        horizon: int,
        actions: Actions | None = None,
    ) -> "Trial":
        """From `starts` `[E, D]`, whose own noise begins at the target's `rows` `[E]`.

        The members share out the variants of `actions`.
        """
        rng, (count, total, _) = np.random.default_rng(0xA55), ensemble.residuals.shape
        episodes, repeats, each = len(rows), -(-FRESH // len(rows)), min(EACH, len(rows))
        # A draw and its opposite play the same episodes.
        perturbed = np.arange(count * PAIRS * each).reshape(count, PAIRS, each) % episodes
        perturbed = perturbed.repeat(2, axis=1)
        plain = np.tile(np.arange(episodes), (count, 1 + repeats))
        turns = -(-len(actions.variants) // count) if actions else 0
        varied = np.tile(np.arange(episodes), (count, turns))
        played = np.hstack([plain, varied, perturbed.reshape(count, -1)])
        if actions and turns:
            place = slice(plain.shape[1], plain.shape[1] + varied.shape[1])
            act = _varied(act, actions, played.shape, place, rows)
        fresh = slice(episodes, plain.shape[1])
        # Spread evenly over the logs, so that every residual is used about equally often.
        slots = count * episodes * repeats
        offsets = rng.permutation(np.arange(slots) * total // slots).reshape(count, -1)
        members = np.arange(count)[:, None]

        def noise(step: int) -> np.ndarray:
            # In runs of consecutive rows: a sensor's noise enters one step and leaves in the next.
            added = ensemble.residuals[members, (rows[played] + step) % total]
            added[:, fresh] = ensemble.held_out[(offsets + step) % total]
            return added

        drawn = ensemble.perturbations.draw(count * PAIRS, rng).repeat(each, axis=0)
        weights = drawn.reshape(count, -1, *drawn.shape[1:])
        paths = ensemble.roll_out(act, starts[played], horizon, noise, weights)
        return cls(paths, episodes, repeats, perturbed)

    @property
    def plain(self) -> slice:
        """The episodes that are not perturbed."""
        return slice(self.episodes * (1 + self.repeats))

    def outcomes(self, values: np.ndarray, steps: np.ndarray | None = None) -> Outcomes:
        """Of `values` `[H, K, B]`, in the first `steps` `[E]` of each episode if given."""
        horizon, count, _ = values.shape
        counted = np.arange(horizon)[:, None] < (horizon if steps is None else steps)
        counted = np.broadcast_to(counted, (horizon, self.episodes))
        plain = values[:, :, self.plain].reshape(horizon, count, -1, self.episodes)
        plain = plain * counted[:, None, None]
        moved = values[:, :, -self.perturbed[0].size :].reshape(horizon, *self.perturbed.shape)
        before = plain[:, :, 0].sum(axis=0)[np.arange(count)[:, None, None], self.perturbed]
        shifts = (moved * counted[:, self.perturbed]).sum(axis=0) - before
        return Outcomes(plain[:, :, 0], plain[:, :, 1:].mean(axis=(1, 2)), shifts.mean(2).ravel())

    def variants(self) -> np.ndarray:
        """The rewards `[V, H, E]` under each variant, and perhaps some of the first again."""
        rewards = self.paths.rewards[:, :, self.plain.stop : -self.perturbed[0].size]
        return rewards.reshape(len(rewards), -1, self.episodes).swapaxes(0, 1)

    def count(self, marked: np.ndarray | bool = True) -> float:
        """How many steps of an unperturbed episode are `marked` `[H, K, B]`, on average."""
        return float((marked * self.paths.alive)[:, :, self.plain].sum(axis=0).mean())

    def steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The M unperturbed steps: observations `[M, D]`, actions, and `alive` `[M]`."""
        parts = self.paths.observations[:-1], self.paths.actions, self.paths.alive
        seen, actions, alive = (p[:, :, self.plain].reshape(-1, *p.shape[3:]) for p in parts)
        return seen, actions, alive


def _varied(
    act: Act, actions: Actions, shape: tuple[int, ...], place: slice, rows: np.ndarray
) -> Act:
    """`act` for a batch `[K, B]`, with the variants in `place`, each from the target's `rows`."""
    logged, steps = actions.logged_departures, itertools.count()
    played = shape[0] * (place.stop - place.start) // len(rows)
    variants = actions.variants[np.arange(played) % len(actions.variants)]
    now, later, beyond = variants.swapaxes(0, 1)[:, :, None]
    pending = np.zeros((played, len(rows), logged.shape[1]))

    def varied(seen: np.ndarray) -> np.ndarray:
        done = act(seen).reshape(*shape, -1)
        here, own = (x[:, place].reshape(-1, x.shape[2]) for x in (seen.reshape(*shape, -1), done))
        departures = actions.departures(here, own).reshape(pending.shape)
        departures -= logged[(rows + next(steps)) % len(logged)]
        added = now * departures + pending + beyond * actions.excess(own).reshape(pending.shape)
        done[:, place] += added.reshape(done[:, place].shape)
        pending[:] = later * departures
        return done.reshape(len(seen), -1)

    return varied

"""Scoring by rollouts in a model of the target: a policy's return, with no environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from adaptlam.dynamics.store import Models
from adaptlam.dynamics.target import TargetModel
from adaptlam.runs.results import Score
from adaptlam.scoring.assessment.ensemble import Ensemble, relative_error
from adaptlam.scoring.assessment.episodes import Episodes, horizon_of
from adaptlam.scoring.base import Scorer, ScorerSetup, finite_scores
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import Actors

EPISODES, LEAST_ROWS = 32, 60


@dataclass(frozen=True)
class ModelRollouts(Scorer):
    """The mean undiscounted return of episodes, each in another plausible model."""

    kind = "offline"
    ensemble: Ensemble
    starts: np.ndarray
    horizon: int

    @classmethod
    def objection(cls, setup: ScorerSetup) -> str | None:
        if setup.pair.layout.observation_kind != "vector":
            return "it needs observations that are vectors"
        if len(setup.pair.target) < LEAST_ROWS or not setup.can_model:
            return f"it needs {LEAST_ROWS} target transitions, and sources of a size to model"
        if setup.pair.target.episodes == len(setup.pair.target) and not setup.settings.horizon:
            return "every logged episode has one step, so give their real length with --horizon"
        return None

    @classmethod
    def build(cls, setup: ScorerSetup) -> Self:
        assert setup.held_out is not None
        target, sources = setup.pair.target, setup.sources
        held = target.take(setup.held_out)
        models = setup.models or Models(setup.pair.layout, setup.settings.seed)
        fits = {
            source: TargetModel.fit(models.of_source(source), held, for_rollouts=True)
            for source in sources
        }
        source = min(fits, key=lambda one: relative_error(fits[one].residuals, held))
        horizon = horizon_of(target, source, setup.settings.horizon)
        starts = target.observations[Episodes.of(target, horizon).first]
        return cls(Ensemble.single(held, source, fits[source]), starts, horizon)

    def score(
        self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]
    ) -> list[Score | None]:
        returns = mean_returns(self.ensemble, actors, members, self.starts, self.horizon)
        return finite_scores(np.where(skip, np.nan, returns))


def mean_returns(
    ensemble: Ensemble, actors: Actors, members: Sequence[Member], starts: np.ndarray, horizon: int
) -> np.ndarray:
    """`[K]`, in the ensemble's first member, from some of `starts` `[E, D]`.

    Policies with one seed meet the same starts, noise and perturbations.
    """
    noise, broken = ensemble.held_out, np.zeros(len(members), bool)
    luck = [_luck(ensemble, member.seed, len(starts)) for member in members]
    chosen, offsets, weights = map(np.concatenate, zip(*luck, strict=True))

    def act(seen: np.ndarray) -> np.ndarray:
        actions = actors.act(seen.reshape(len(members), EPISODES, -1))
        broken[:] |= ~np.isfinite(actions).reshape(len(members), -1).all(axis=1)
        return np.nan_to_num(actions, posinf=0, neginf=0).reshape(len(seen), *actions.shape[2:])

    paths = ensemble.first().roll_out(
        act,
        starts[chosen][None],
        horizon,
        lambda step: noise[(offsets + step) % len(noise)][None],
        weights[None],
        twins=len(members),
    )
    return np.where(broken, np.nan, paths.rewards.sum(axis=0).reshape(-1, EPISODES).mean(axis=1))


def _luck(ensemble: Ensemble, seed: int, starts: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng([seed, 0x30D])
    chosen = np.resize(rng.permutation(starts), EPISODES // 2).repeat(2)
    offsets = rng.integers(len(ensemble.held_out), size=EPISODES)
    return chosen, offsets, ensemble.perturbations.draw(EPISODES // 2, rng)

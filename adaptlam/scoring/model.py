"""Scoring by rollouts in a model of the target: a policy's return, with no environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from adaptlam.dynamics.episodes import Episodes, horizon_of
from adaptlam.dynamics.model import PlantModel, State
from adaptlam.dynamics.perturbations import Perturbations
from adaptlam.runs.results import Score
from adaptlam.scoring.base import Scorer, ScorerSetup, finite_scores
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import Actors, Running

EPISODES, MIN_ROWS = 32, 60


@dataclass(frozen=True)
class ModelRollouts(Scorer):
    """The mean undiscounted return of episodes, each in another plausible model."""

    kind = "offline"
    perturbations: Perturbations
    starts: Tensor
    horizon: int

    @classmethod
    def objection(cls, setup: ScorerSetup) -> str | None:
        if setup.pair.layout.observation_kind != "vector":
            return "it needs observations that are vectors"
        if len(setup.pair.target) < MIN_ROWS or not setup.can_model:
            return f"it needs {MIN_ROWS} target transitions, and sources of a size to model"
        if setup.pair.target.episodes == len(setup.pair.target) and not setup.settings.horizon:
            return "every logged episode has one step, so give their real length with --horizon"
        return None

    @classmethod
    def build(cls, setup: ScorerSetup) -> Self:
        assert setup.held_out is not None
        target, models = setup.pair.target, setup.models
        held = target.take(setup.held_out)
        source = setup.sources[models.best(held, setup.sources)]
        horizon = horizon_of(target, source, setup.settings.horizon)
        starts = models.plant.inputs(target, Episodes.of(target, horizon).first)
        return cls(models.validated(held, source).perturbations, starts, horizon)

    def score(
        self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]
    ) -> list[Score | None]:
        returns = mean_returns(self.perturbations, actors, members, self.starts, self.horizon)
        return finite_scores(np.where(skip, np.nan, returns))


def mean_returns(
    perturbations: Perturbations,
    actors: Actors,
    members: Sequence[Member],
    starts: Tensor,
    horizon: int,
) -> np.ndarray:
    """`[K]`, from some of the inputs `starts`.

    Policies with one seed meet the same starts, noise and perturbations.
    """
    model, chosen, rows, drawn = perturbations.model, [], [], []
    # A disturbance must go on from where it starts, so those episodes are the model's own logs'.
    own = Episodes.of(model.logs, horizon).first if model.plant.layout.disturbances else None
    starts = starts if own is None else model.inputs[own]
    for member in members:
        rng = np.random.default_rng([member.seed, 0x30D])
        chosen.append(np.resize(rng.permutation(len(starts)), EPISODES // 2).repeat(2))
        anywhere = rng.integers(len(model.logs), size=EPISODES)
        rows.append(anywhere if own is None else own[chosen[-1]])
        drawn.append(perturbations.draw(EPISODES // 2, rng))
    state = model.reset(np.concatenate(rows), 0, torch.cat(drawn), starts[np.concatenate(chosen)])
    return returns_of(actors, model, state, horizon).mean(axis=1)


def returns_of(actors: Actors, model: PlantModel, state: State, steps: int) -> np.ndarray:
    """`[K, E]`, from E episodes of `state` for each policy. NaN if its actions are not finite."""
    broken, positions = np.zeros((len(actors), 1), bool), model.positions(state)
    if positions is not None:
        positions = positions.reshape(len(actors), -1, positions.shape[1])
    running = Running(actors, positions)

    def act(seen: np.ndarray) -> np.ndarray:
        actions = running(seen.reshape(len(actors), -1, seen.shape[1]))
        broken[:, 0] |= ~np.isfinite(actions).reshape(len(actors), -1).all(axis=1)
        return np.nan_to_num(actions, posinf=0, neginf=0).reshape(len(seen), *actions.shape[2:])

    paths = model.play(act, state, steps)
    return np.where(
        broken, np.nan, (paths.rewards * paths.alive).sum(axis=0).reshape(len(actors), -1)
    )

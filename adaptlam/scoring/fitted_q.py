"""Fitted Q evaluation (Le et al., 2019): a policy's discounted return, with no environment."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from torch import Tensor

from adaptlam.data import splits
from adaptlam.data.mixing import concatenate
from adaptlam.data.pair import Pair
from adaptlam.networks.nets import PolicyNet, greedy
from adaptlam.networks.past import stacked
from adaptlam.runs.results import Cost, Score
from adaptlam.scoring.base import Scorer, ScorerSetup, finite_scores
from adaptlam.settings.groups import ScoringSettings
from adaptlam.training.algorithms import losses
from adaptlam.training.algorithms.base import Algorithm, AlgorithmSetup, Batch
from adaptlam.training.pack import Member, Pack
from adaptlam.training.policies.policy import Actors

MAX_SOURCE_ROWS = 20_000
# The source's weight in an evaluator's loss. It is the same for every policy, whatever its λ.
SOURCE_WEIGHT = {"vector": 0.9, "state": 0.5, "image": 0.5}
MAX_STARTS = 1000


@dataclass(frozen=True)
class EvaluationData:
    """Each seed has its own resample of the held-out episodes, so seeds differ as samples would."""

    pair: Pair
    target_rows: dict[int, np.ndarray]
    source_rows: dict[int, np.ndarray]


def evaluation_data(setup: ScorerSetup) -> EvaluationData:
    """From the target's held-out rows, and from no other row of it."""
    assert setup.held_out is not None and setup.groups is not None
    pair, seeds, held = setup.pair, setup.seeds, setup.pair.target.take(setup.held_out)
    source = splits.at_most(pair.source, MAX_SOURCE_ROWS, 0)
    rows = np.arange(len(source))
    resamples = {s: splits.resample(setup.groups, np.random.default_rng([s, 0xF9E])) for s in seeds}
    if not setup.can_model or pair.layout.observation_kind != "vector":
        return EvaluationData(pair.replacing(held, source), resamples, dict.fromkeys(seeds, rows))
    model = setup.models.of_target(held, pair.source)
    corrected = [model.correct(source, 1 + seed % (len(model.weights) - 1)) for seed in seeds]
    pools = {seed: rows + k * len(source) for k, seed in enumerate(seeds)}
    return EvaluationData(pair.replacing(held, concatenate(corrected)), resamples, pools)


class Evaluator(Algorithm):
    """Q of fixed policies, one for each member."""

    def __init__(self, policy: PolicyNet, drawn: bool, setup: AlgorithmSetup) -> None:
        super().__init__(setup)
        self.drawn = drawn
        self.policy = copy.deepcopy(policy).requires_grad_(False)
        self.critic, self.target = self.critic_and_target(setup)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        y = self.backup(batch)
        return {"td": losses.td(self.critic.q(batch.observations, batch.actions), y)}

    def value(self, observations: Tensor) -> Tensor:
        if self.drawn:
            return (self.policy(observations).softmax(dim=-1) * self.target(observations)).sum(-1)
        return self.target.q(observations, greedy(self.policy(observations), self.policy.shape))


@dataclass(frozen=True)
class FittedQ(Scorer):
    kind = "offline"
    data: EvaluationData
    starts: np.ndarray
    """The observations at which returns are estimated."""
    settings: ScoringSettings

    @classmethod
    def build(cls, setup: ScorerSetup) -> Self:
        target = setup.pair.target
        starts = target.take(np.flatnonzero(target.starts_episode)[:MAX_STARTS])
        seen = stacked(setup.pair.layout, starts).observations
        return cls(evaluation_data(setup), seen, setup.settings)

    @property
    def cost(self) -> Cost:
        return Cost(gradient_steps=self.settings.fqe_steps or max(self.settings.steps // 2, 1))

    def score(
        self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]
    ) -> list[Score | None]:
        data, weight = self.data, SOURCE_WEIGHT[self.data.pair.layout.observation_kind]
        evaluators = [
            Member(weight, m.seed, data.target_rows[m.seed], data.source_rows[m.seed])
            for m in members
        ]
        # In half the steps, twice the rate looks as far ahead as the learner did.
        faster = {"target_rate": min(2 * self.settings.target_rate, 1)}
        settings = self.settings.model_copy(update=faster | {"average_last": 0})
        pack = Pack(
            data.pair,
            evaluators,
            settings,
            partial(Evaluator, actors.net, bool(actors.drawn.any())),
        )
        pack.copy_input_scaling(actors.scaler)
        pack.train(self.cost.gradient_steps)
        failed = [
            skipped or bool(why) for skipped, why in zip(skip, pack.divergence(), strict=True)
        ]
        values = pack.values(self.starts).mean(axis=1, dtype=np.float64)
        return finite_scores(np.where(failed, np.nan, values))

"""Fitted Q evaluation (Le et al., 2019): a policy's discounted return, with no environment."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from adaptlam.runs.results import Cost
from adaptlam.scoring.grounding import Grounding
from adaptlam.settings.spec import Spec
from adaptlam.training.algorithms import losses
from adaptlam.training.algorithms.base import Algorithm, Batch, Blueprint
from adaptlam.training.networks.nets import PolicyNet, greedy
from adaptlam.training.pack import Member, Pack
from adaptlam.training.policies.policy import Actors

# The source's weight in an evaluator's loss. It is the same for every policy, whatever its λ.
SOURCE_WEIGHT = {"vector": 0.9, "state": 0.5, "image": 0.5}


class Evaluator(Algorithm):
    """Q of fixed greedy policies, one for each member."""

    def __init__(self, policy: PolicyNet, plan: Blueprint) -> None:
        super().__init__(plan)
        self.policy = copy.deepcopy(policy).requires_grad_(False)
        self.critic, self.target = self.critic_and_target(plan)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        y = self.backup(batch)
        return {"td": losses.td(self.critic.q(batch.observations, batch.actions), y)}

    def value(self, observations: Tensor) -> Tensor:
        return self.target.q(observations, greedy(self.policy(observations), self.layout))


@dataclass(frozen=True)
class FittedQ:
    grounding: Grounding
    starts: np.ndarray
    """The observations at which returns are estimated."""
    spec: Spec

    @property
    def cost(self) -> Cost:
        return Cost(gradient_steps=self.spec.fqe_steps or max(self.spec.steps // 2, 1))

    def score(self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]) -> np.ndarray:
        ground, weight = self.grounding, SOURCE_WEIGHT[self.grounding.pair.layout.observation_kind]
        evaluators = [
            Member(weight, m.seed, ground.target_rows[m.seed], ground.source_rows[m.seed])
            for m in members
        ]
        # In half the steps, twice the rate looks as far ahead as the learner did.
        spec = self.spec.model_copy(update={"target_rate": min(2 * self.spec.target_rate, 1)})
        pack = Pack(ground.pair, evaluators, spec, partial(Evaluator, actors.net))
        pack.see_like(actors.scaler)
        pack.train(self.cost.gradient_steps)
        failed = [
            skipped or bool(why) for skipped, why in zip(skip, pack.divergence(), strict=True)
        ]
        return np.where(failed, np.nan, pack.values(self.starts).mean(axis=1, dtype=np.float64))

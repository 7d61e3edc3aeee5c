"""Scoring by a function of the user's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from adaptlam.errors import RunError
from adaptlam.runs.results import Score
from adaptlam.scoring.base import Scorer, ScorerSetup, finite_scores
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import Actors, Policy


@dataclass(frozen=True)
class Custom(Scorer):
    kind = "custom"
    function: Callable[[Policy], float]

    @classmethod
    def objection(cls, setup: ScorerSetup) -> str | None:
        return None if setup.function else "it needs a function, given in Python as scorer="

    @classmethod
    def build(cls, setup: ScorerSetup) -> Self:
        assert setup.function
        return cls(setup.function)

    def score(
        self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]
    ) -> list[Score | None]:
        return finite_scores(
            np.nan if skip[k] else self._call(actors.policy(k, member.lam, member.seed))
            for k, member in enumerate(members)
        )

    def _call(self, policy: Policy) -> float:
        score: Any = self.function(policy)
        score = score.item() if getattr(score, "ndim", None) == 0 else score
        if not isinstance(score, Real):
            raise RunError(
                f"The scorer returned {type(score).__name__}. It must return one number."
            )
        return float(score)

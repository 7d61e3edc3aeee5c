"""What scores a pack's policies: the target environment, or a function of the user's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Protocol

import numpy as np

from adaptlam.envs.factory import EnvFactory
from adaptlam.errors import RunError
from adaptlam.runs.results import Cost
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import Actors, Policy


class Scorer(Protocol):
    @property
    def cost(self) -> Cost:
        """Of scoring one policy."""

    def score(self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]) -> np.ndarray:
        """One score per member, higher being better; NaN for those marked in `skip`."""


@dataclass(frozen=True)
class Rollouts:
    env: EnvFactory
    episodes: int
    purpose: Purpose = Purpose.SCORE

    @property
    def cost(self) -> Cost:
        return Cost(target_episodes=self.episodes)

    def score(self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]) -> np.ndarray:
        starts = np.array([episode_seeds(m.seed, self.purpose, self.episodes) for m in members])
        return rollouts(actors, self.env, starts, skip).mean(axis=1)


@dataclass(frozen=True)
class Custom:
    function: Callable[[Policy], float]

    @property
    def cost(self) -> Cost:
        return Cost()

    def score(self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]) -> np.ndarray:
        return np.array(
            [
                np.nan if skip[k] else self._call(actors.policy(k, member.lam, member.seed))
                for k, member in enumerate(members)
            ]
        )

    def _call(self, policy: Policy) -> float:
        score = self.function(policy)
        score = score.item() if getattr(score, "ndim", None) == 0 else score  # type: ignore[attr-defined]
        if not isinstance(score, Real):
            raise RunError(
                f"The scorer returned {type(score).__name__}. It must return one number."
            )
        return float(score)

"""The interface of a scorer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.store import Models
from adaptlam.envs.factory import EnvFactory
from adaptlam.runs.results import Cost, Score, Scoring
from adaptlam.settings.groups import ScoringSettings
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import Actors, Policy


@dataclass(frozen=True)
class ScorerSetup:
    """All that a job has to build a scorer from."""

    pair: Pair
    sources: tuple[Transitions, ...]
    """Those that `pair.source` joins."""
    settings: ScoringSettings
    models: Models
    """The job's fitted models, so that a source's is not fitted twice."""
    env: EnvFactory | None = None
    function: Callable[[Policy], float] | None = None
    seeds: tuple[int, ...] = ()
    """Of the policies that it will score."""
    held_out: np.ndarray | None = None
    """For an offline scorer, the only target rows that it may fit. The policies never saw them."""
    groups: np.ndarray | None = None
    """The episode, or block of one, that each of those rows belongs to."""
    can_model: bool = True
    """Whether the sources are of a size to model."""


class Scorer(ABC):
    """It is sent to Ray's workers, so it must be picklable."""

    kind: ClassVar[Scoring]
    """An offline scorer gets a part of the target, and the policies train on the rest."""

    @classmethod
    def objection(cls, setup: ScorerSetup) -> str | None:
        """Why it cannot score this job, or None if it can."""
        return None

    @classmethod
    @abstractmethod
    def build(cls, setup: ScorerSetup) -> Self: ...

    @property
    def cost(self) -> Cost:
        """Of scoring one policy."""
        return Cost()

    @abstractmethod
    def score(
        self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]
    ) -> list[Score | None]:
        """Score K policies, leaving them as they are.

        Args:
            actors: The policies.
            members: The λ and seed of each. Those with one seed must meet the same noise, so that
                differences between candidates are paired.
            skip: Which of them have diverged.

        Returns:
            K scores, with None for a policy that is skipped or gets no finite score.
        """


def finite_scores(values: Iterable[float], episodes: int = 0) -> list[Score | None]:
    """A score for each finite value, and None for the others."""
    return [Score(value=x, episodes=episodes) if np.isfinite(x) else None for x in values]

"""What each stage of a job trains on and is scored by, and how a cap on episodes is shared."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.errors import InputError
from adaptlam.jobs.inputs import Inputs
from adaptlam.runs.results import Scoring
from adaptlam.scoring.fitted_q import FittedQ
from adaptlam.scoring.grounding import ground
from adaptlam.scoring.rollouts import Purpose
from adaptlam.scoring.scorers import Custom, Rollouts, Scorer

CURVE_EPISODES = 2
MOST_STARTS = 1000
# One part scores the search, one scores the comparison, and both train on the third.
OFFLINE_PARTS = 3
Stage = Literal["search", "comparison"]


@dataclass(frozen=True)
class Arena:
    pair: Pair
    scorer: Scorer | None
    glimpse: Scorer | None = None
    race_episodes: int = 0
    """Kept back for the λ that lead after their first scores."""


@dataclass(frozen=True)
class Judge:
    inputs: Inputs
    scorings: dict[Stage, int]
    """The most policies that each stage can ask to have scored."""

    def __post_init__(self) -> None:
        spec = self.inputs.spec
        if spec.max_episodes and spec.max_episodes < self._fewest_episodes:
            raise InputError(
                f"max_episodes is {spec.max_episodes}, but one episode for each policy makes "
                f"{self._fewest_episodes}. Raise it, or lower --trials, --seeds or --compare-seeds."
            )
        if self.kind == "offline":
            splits.check_can_hold_out(self.inputs.pair.target, OFFLINE_PARTS)

    @property
    def kind(self) -> Scoring | None:
        if self.inputs.env:
            return "rollouts"
        if self.inputs.scorer:
            return "custom"
        return "offline" if "search" in self.scorings else None

    @property
    def confirming_episodes(self) -> int:
        spec = self.inputs.spec
        if not self.inputs.env or self.inputs.same_episodes:
            return 0
        return min(spec.episodes, int(2 * self._episodes_each))

    def arena(self, stage: Stage, seeds: tuple[int, ...]) -> Arena:
        pair, env, spec = self.inputs.pair, self.inputs.env, self.inputs.spec
        if self.kind == "offline":
            return offline_arena(self.inputs, stage, seeds)
        if env is None:
            return Arena(pair, Custom(self.inputs.scorer) if self.inputs.scorer else None)
        if not spec.max_episodes:
            glimpse = Rollouts(env, min(CURVE_EPISODES, spec.episodes), Purpose.CURVE)
            return Arena(pair, Rollouts(env, spec.episodes), glimpse if stage != "search" else None)
        each, count = self._episodes_each, self.scorings[stage]
        # A population acts on its scores at once, and a lone λ has no rival.
        raced = not (stage == "search" and spec.population) and count > len(seeds)
        if each >= spec.episodes or not raced:
            return Arena(pair, Rollouts(env, min(int(each), spec.episodes)))
        first = max(1, int(each / 2))
        return Arena(pair, Rollouts(env, first), race_episodes=int(each * count) - first * count)

    @property
    def _fewest_episodes(self) -> int:
        """Two go to confirm the chosen policy."""
        return sum(self.scorings.values()) + 2

    @property
    def _episodes_each(self) -> float:
        spec = self.inputs.spec
        return spec.max_episodes / self._fewest_episodes if spec.max_episodes else spec.episodes


def offline_arena(inputs: Inputs, stage: Stage, seeds: tuple[int, ...]) -> Arena:
    """No policy is scored on rows that it trained on, nor the winner on rows that chose it."""
    pair, spec = inputs.pair, inputs.spec
    groups, part = splits.split(pair.target, OFFLINE_PARTS, spec.seed)
    held = part == (0 if stage == "search" else 1)
    grounding = ground(pair, np.flatnonzero(held), groups[held], seeds)
    kept = pair.replacing(target=pair.target.take(np.flatnonzero(~held)))
    return Arena(kept, FittedQ(grounding, pair.target.first_observations()[:MOST_STARTS], spec))

"""Which scorer a job uses, on which rows, and how a cap on episodes is shared among its stages."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.dynamics.store import Models
from adaptlam.errors import InputError
from adaptlam.jobs.inputs import Inputs
from adaptlam.runs.results import Scoring
from adaptlam.scoring import SCORERS, scorer_named
from adaptlam.scoring.base import Scorer, ScorerSetup
from adaptlam.scoring.rollouts import Purpose, Rollouts

CURVE_EPISODES = 2
# One part scores the search and one the comparison. Each stage trains on the other two.
OFFLINE_PARTS = 3
Stage = Literal["search", "comparison"]
HELD_OUT: dict[Stage, int] = {"search": 0, "comparison": 1}


@dataclass(frozen=True)
class StageScoring:
    pair: Pair
    """What the stage's policies may train on."""
    scorer: Scorer | None = None
    curve_scorer: Scorer | None = None
    """A cheap one, for the learning curve."""
    race_episodes: int = 0
    """Kept back for the candidates that lead after their first scores."""


@dataclass(frozen=True)
class ScoringPlan:
    inputs: Inputs
    scorer_name: str | None
    scorings: dict[Stage, int]
    """The most policies that each stage can ask to have scored."""

    @property
    def kind(self) -> Scoring | None:
        return scorer_named(self.scorer_name).kind if self.scorer_name else None

    @property
    def confirming_episodes(self) -> int:
        """For scoring the chosen policy once more."""
        if not self.inputs.env or (self.inputs.same_episodes and self.inputs.spec.act == "greedy"):
            return 0
        return min(self.inputs.spec.episodes, int(2 * self._episodes_each))

    def rows_outside(self, *stages: Stage) -> np.ndarray | None:
        """The target's rows that score none of these stages. None where no row scores any."""
        if self.kind != "offline":
            return None
        _, part = splits.split(self.inputs.pair.target, OFFLINE_PARTS, self.inputs.spec.seed)
        return np.flatnonzero(~np.isin(part, [HELD_OUT[stage] for stage in stages]))

    def for_prediction(self) -> Inputs:
        """The comparison judges the predicted candidates, so its rows have no say in them."""
        pair, spec = self.inputs.pair, self.inputs.spec
        if (rows := self.rows_outside("comparison")) is None:
            return self.inputs
        folds = max(2, min(spec.folds, len(rows) // splits.MIN_ROWS_PER_FOLD))
        return replace(
            self.inputs,
            spec=spec.model_copy(update={"folds": folds}),
            pair=pair.replacing(target=pair.target.take(rows)),
        )

    def for_stage(
        self, stage: Stage, seeds: tuple[int, ...], models: Models | None = None
    ) -> StageScoring:
        pair, spec = self.inputs.pair, self.inputs.spec
        if self.scorer_name is None:
            return StageScoring(pair)
        setup = replace(_setup(self.inputs, models), seeds=seeds)
        if self.kind == "offline":
            # No policy is scored on rows that it trained on, nor the winner on rows that chose it.
            groups, part = splits.split(pair.target, OFFLINE_PARTS, spec.seed)
            held = part == HELD_OUT[stage]
            setup = replace(setup, held_out=np.flatnonzero(held), groups=groups[held])
            pair = pair.replacing(target=pair.target.take(np.flatnonzero(~held)))
        scorer = scorer_named(self.scorer_name).build(setup)
        if isinstance(scorer, Rollouts):
            return self._share_episodes(scorer, stage, len(seeds))
        return StageScoring(pair, scorer)

    def _share_episodes(self, full: Rollouts, stage: Stage, seeds: int) -> StageScoring:
        pair, spec = self.inputs.pair, self.inputs.spec
        if not spec.max_episodes:
            brief = Rollouts(full.env, min(CURVE_EPISODES, spec.episodes), Purpose.CURVE)
            return StageScoring(pair, full, brief if stage != "search" else None)
        each, count = self._episodes_each, self.scorings[stage]
        # A population acts on its scores at once, and a lone candidate has no rival.
        raced = not (stage == "search" and spec.population) and count > seeds
        if each >= spec.episodes or not raced:
            return StageScoring(pair, replace(full, episodes=min(int(each), spec.episodes)))
        first = max(1, int(each / 2))
        kept_back = int(each * count) - first * count
        return StageScoring(pair, replace(full, episodes=first), race_episodes=kept_back)

    @property
    def fewest_episodes(self) -> int:
        """Two go to confirm the chosen policy."""
        return sum(self.scorings.values()) + 2

    @property
    def _episodes_each(self) -> float:
        spec = self.inputs.spec
        return spec.max_episodes / self.fewest_episodes if spec.max_episodes else spec.episodes


def plan_scoring(inputs: Inputs, scorings: dict[Stage, int]) -> ScoringPlan:
    """Refuses a job that cannot be scored as it asks. `scorings` is as in `ScoringPlan`."""
    spec = inputs.spec
    plan = ScoringPlan(inputs, _scorer_name(inputs, "search" in scorings), scorings)
    if spec.max_episodes and spec.max_episodes < plan.fewest_episodes:
        raise InputError(
            f"max_episodes is {spec.max_episodes}, but one episode for each policy makes "
            f"{plan.fewest_episodes}. Raise it, or lower --trials, --seeds or --compare-seeds."
        )
    if spec.max_cost is not None and (reason := inputs.assessor(inputs.models()).objection):
        raise InputError(f"A cost limit cannot be checked. {reason} Leave out --max-cost.")
    if plan.kind == "offline":
        splits.check_can_hold_out(inputs.pair.target, OFFLINE_PARTS)
    return plan


def _scorer_name(inputs: Inputs, must_score: bool) -> str | None:
    setup = _setup(inputs)
    if name := inputs.spec.score_by:
        if reason := scorer_named(name).objection(setup):
            raise InputError(f"The job cannot be scored by {name}: {reason}. Leave out --score-by.")
        return name
    for name in SCORERS:
        scorer = scorer_named(name)
        # Offline scores cost target rows, which only a job that must choose gives up unasked.
        if scorer.objection(setup) is None and (must_score or scorer.kind != "offline"):
            return name
    return None


def _setup(inputs: Inputs, models: Models | None = None) -> ScorerSetup:
    given = inputs.pair, inputs.sources, inputs.spec, (models or inputs.models()).judges()
    return ScorerSetup(*given, inputs.env, inputs.scorer, can_model=inputs.can_model)

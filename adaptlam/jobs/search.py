"""The search stage of `tune`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from adaptlam.jobs.context import JobContext
from adaptlam.jobs.objective import Training
from adaptlam.jobs.trials import grid_of, race_in_env, round_writer, run_trials, training_for
from adaptlam.runs import checkpoints, rundir
from adaptlam.runs.checkpoints import Checkpoints
from adaptlam.runs.results import (
    Searched,
)
from adaptlam.runs.trials import (
    Trials,
    point_of,
    share_name,
)
from adaptlam.scoring import summaries
from adaptlam.settings.candidate import (
    ACTOR_LAM,
    PLAIN,
    Candidate,
)
from adaptlam.settings.groups import SearchSettings
from adaptlam.settings.searchable import SEARCHABLE
from adaptlam.settings.spec import Spec
from tuners.history import Point
from tuners.strategy import Strategy, evenly_spaced

if TYPE_CHECKING:
    from tuners.bayesian import Space

_TITLE = "Searching for λ"
# With pruning, trials are also scored after these shares of their steps.
PRUNING_CHECKS = (0.4,)
# How far from the prediction a warm start's next two trials lie.
WARM_STEP = 0.25
# With several methods, each opens at these λ in turn. The ends are left to the model of the scores.
OPENING_PER_METHOD = (0.5, 0.9, 0.1)
OPENING_WITH_SHARES = 0.7


class Found(NamedTuple):
    winner: Candidate
    summary: Searched
    warnings: list[str]


def search(job: JobContext, hint: Mapping[str, Candidate]) -> Found:
    """Find the best candidate.

    All that the search sees of the prediction is `hint`: for a warm start, a candidate by method.
    """
    trials = job.run.read_trials(rundir.SEARCH)
    # The export closes the search: later stages rest on its outcome, failures and all.
    if not (trials.rows and job.run.has(rundir.STUDY)):
        trials = _run(job, hint)
    if trials.best() and not job.run.has_whole_study():
        from tuners.bayesian import export_study

        others = SearchSpace(job.spec, hint).others()
        job.run.folder.write(rundir.STUDY, export_study(trials, "lambda", others))
    winner, summary = summaries.searched(trials, job.spec, job.spec.training_seeds)
    return Found(winner, summary, summaries.failures(trials, "In the search"))


def _run(job: JobContext, hint: Mapping[str, Candidate]) -> Trials:
    spec, seeds = job.spec, job.spec.training_seeds
    scoring = job.scoring.for_stage("search", seeds, job.models)
    space = SearchSpace(spec, hint)
    options = {"keep": scoring.race_episodes > 0, "checks": checks(spec)}
    training = training_for(job, scoring, spec.methods, seeds, **options)
    if spec.population:
        trials = _evolve(job, training, space.initial_members())
    else:
        strategy, count = space.strategy(training.candidates_per_pack)
        trials = run_trials(job, _TITLE, rundir.SEARCH, training, strategy, count)
        trials = race_in_env(job, rundir.SEARCH, trials, scoring.race_episodes)
    return trials


def _evolve(job: JobContext, training: Training, initial: list[Point]) -> Trials:
    from tuners.population import Population, Snapshot
    from tuners.runner import Storage

    spec, run = job.spec, job.run
    assert job.resources
    trials = run.read_trials(rundir.SEARCH)

    def keep(snapshot: Snapshot) -> None:
        if snapshot.round < spec.generations:
            checkpoints.keep_generation(run, snapshot)
        run.write_trials(rundir.SEARCH, snapshot.history)

    if len(trials.rows) < len(initial) * spec.generations:
        start = checkpoints.latest_generation(run, job.progress)
        total = spec.steps * spec.seeds * len(initial)
        done = total * start.round / spec.generations if start else 0
        kind: Any = spec.tuner
        with job.progress.stage(_TITLE, total, done) as advance:
            trials = Population(kind, initial, spec.generations, spec.seed).evolve(
                job.shared_arrays.share(replace(training, fixed_rounds=spec.generations)),
                job.resources,
                Storage(*run.folder.child(".checkpoints").for_ray()),
                start,
                round_writer(job, rundir.SEARCH, advance),
                keep,
                Checkpoints(run, rundir.SEARCH, job.progress),
            )
    checkpoints.discard_generations(run)
    return trials


def checks(settings: SearchSettings) -> tuple[float, ...]:
    """The shares of its steps after which a trial is scored, besides at its end."""
    if settings.population:
        return tuple(g / settings.generations for g in range(1, settings.generations))
    return PRUNING_CHECKS if settings.prune else ()


@dataclass(frozen=True)
class SearchSpace:
    spec: Spec
    hint: Mapping[str, Candidate] = field(default_factory=dict)
    """For a warm start: the predicted candidate of each method, the most promising first."""

    def others(self) -> "Space":
        """What is searched besides λ."""
        from tuners.bayesian import Choice, Range

        spec = self.spec
        # The first trial has λ = 0.5.
        usual = dict(spec) | {ACTOR_LAM: 0.5 if (own := spec.actor_lams[0]) is None else own}
        space: dict[str, Range | Choice] = {
            name: Range(*ends, SEARCHABLE[name].log, usual[name])
            for name, ends in spec.also_search.items()
        }
        if self._names_actor:
            space[ACTOR_LAM] = Choice(spec.actor_lams)
        space |= {share_name(k): Range(0, 1, False, x) for k, x in enumerate(spec.equal_shares)}
        return space | ({"method": Choice(spec.methods)} if self._names_method else {})

    def strategy(self, candidates_per_pack: int) -> tuple[Strategy, int]:
        """A grid or Optuna, and the most candidates that it tries."""
        from tuners.bayesian import Bayesian

        spec = self.spec
        if spec.tuner == "grid":
            lambdas = evenly_spaced(spec.trials) if spec.trials else spec.grid
            # With no weight the sources play no part, so that is tried once.
            bases = self._bases()
            alone = next((base for base in bases if not base.actor_lam), None)
            grid = [
                replace(base, lam=lam)
                for base in bases
                for lam in lambdas
                if lam or base.actor_lam or base is alone
            ]
            return grid_of(grid, candidates_per_pack, self._named), len(grid)
        tuner = Bayesian(
            spec.trial_count,
            spec.seed,
            spec.sampler,
            opening=self._opening(),
            others=self.others(),
            prune=spec.prune,
            seconds=spec.time_budget or math.inf,
        )
        return tuner, spec.trial_count

    def initial_members(self) -> list[Point]:
        """The members are dealt among the bases, each at the middle of its part of a range of λ."""
        bases, points = self._bases(), []
        for k, base in enumerate(bases):
            count = len(range(k, self.spec.trial_count, len(bases)))
            low, high = (min(near := _around(base.lam)), max(near)) if self.hint else (0, 1)
            values = low + (high - low) * (np.arange(count) + 0.5) / max(count, 1)
            points += [self._point(base, round(float(value), 4)) for value in values]
        return points

    def _bases(self) -> list[Candidate]:
        """The methods, actor's weights and shares that the search starts from."""
        spec = self.spec
        every = (Candidate(0.5, m, shares) for shares in spec.share_grid for m in spec.methods)
        actors = spec.actor_lams if self._names_actor else (None,)
        return [replace(base, actor_lam=x) for base in self.hint.values() or every for x in actors]

    def _opening(self) -> list[Point] | None:
        """None leaves it to the tuner."""
        spec, bases = self.spec, self._bases()
        if self.hint:
            turns = zip_longest(*([self._point(b, x) for x in _around(b.lam)] for b in bases))
            return [point for turn in turns for point in turn if point]
        if spec.sampler == "random":
            return []
        if len(bases) == 1:
            return None
        if spec.source_count == 1:
            return [self._point(base, lam) for lam in OPENING_PER_METHOD for base in bases]
        # Each variant with the sources alike, then each source alone with the last variant.
        count = len(bases) // len(spec.share_grid)
        alone = bases[2 * count - 1 :: count]
        return [self._point(base, OPENING_WITH_SHARES) for base in (*bases[:count], *alone)]

    def _point(self, base: Candidate, lam: float) -> Point:
        return self._named(replace(base, lam=lam))

    def _named(self, candidate: Candidate) -> Point:
        """Every point of a search has every one of its choices, even where that is the default."""
        point = point_of(candidate, self._names_method)
        actor = {ACTOR_LAM: candidate.actor_lam} if self._names_actor else {}
        return Point(point.value, point.settings | actor)

    @property
    def _names_actor(self) -> bool:
        return self.spec.actor_lams != (None,) and ACTOR_LAM not in self.spec.also_search

    @property
    def _names_method(self) -> bool:
        return self.spec.methods != (PLAIN,)


def _around(lam: float) -> list[float]:
    """The prediction, then a value on each side of it; two on one side when it is near an end."""
    centre = round(lam, 2)
    steps = (WARM_STEP, -WARM_STEP, 2 * WARM_STEP, -2 * WARM_STEP)
    others = [round(min(max(centre + step, 0.05), 1), 2) for step in steps]
    return [centre, *[value for value in others if abs(value - centre) >= WARM_STEP / 2][:2]]

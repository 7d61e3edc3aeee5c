"""Running a stage's trials, on Ray or in this process, and going on from what was done."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.episodes import horizon_of
from adaptlam.dynamics.rehearsal import Rehearsal
from adaptlam.errors import DivergedError, InputError, RunError
from adaptlam.jobs.context import JobContext
from adaptlam.jobs.objective import Training
from adaptlam.jobs.policies import policy_file, stored_policy
from adaptlam.jobs.scoring_plan import StageScoring
from adaptlam.methods.sources import prepare_sources
from adaptlam.progress import Advance
from adaptlam.runs import rundir, tensorboard
from adaptlam.runs.checkpoints import Checkpoints
from adaptlam.runs.trials import TrialRow, Trials, candidate_of, point_of, round_of
from adaptlam.scoring import summaries
from adaptlam.scoring.racing import race
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.settings.candidate import Candidate
from adaptlam.settings.groups import MAX_HORIZON
from adaptlam.training.policies.policy import stack
from adaptlam.training.policies.ranges import extremes
from tuners.history import History, Point
from tuners.objective import Outcome
from tuners.search import Search, in_process
from tuners.strategy import Grid, Strategy


def training_for(
    job: JobContext,
    scoring: StageScoring,
    methods: Iterable[str],
    seeds: tuple[int, ...],
    **options: Any,
) -> Training:
    """`options` are further fields of `Training`."""
    as_given = job.decision.as_given(job.spec)
    data = prepare_sources(scoring.pair, job.inputs.sources, methods, job.models, as_given)
    if job.spec.algo == "model":
        data = replace(data, rehearsals=_rehearsals(job, scoring.pair.target))
    options["threads"] = math.ceil(job.resources.cpus) if job.resources else None
    if scoring.pair.layout.observation_kind == "vector":
        options["logged"] = extremes([job.inputs.pair.target])
    return Training(
        data, job.spec, seeds, scoring.scorer, curve_scorer=scoring.curve_scorer, **options
    )


def _rehearsals(job: JobContext, target: Transitions) -> tuple[Rehearsal, ...]:
    found = []
    for source in job.inputs.sources:
        horizon = min(horizon_of(job.inputs.pair.target, source, job.inputs.horizon), MAX_HORIZON)
        perturbations = job.models.validated(target, source).perturbations
        found.append(Rehearsal.of(perturbations, source, horizon, job.spec.max_cost))
    return tuple(found)


def grid_of(
    candidates: Iterable[Candidate],
    candidates_per_pack: int,
    point: Callable[[Candidate], Point] = point_of,
) -> Grid:
    """Each distinct candidate once, packed with those that it can train beside."""
    packs: dict[str, dict[str, Point]] = {}
    for candidate in candidates:
        packs.setdefault(candidate.pack, {}).setdefault(candidate.id, point(candidate))
    return Grid([list(points.values()) for points in packs.values()], candidates_per_pack)


def train_candidates(
    job: JobContext,
    title: str,
    record: str,
    scoring: StageScoring,
    candidates: Sequence[Candidate],
    seeds: tuple[int, ...],
) -> Trials:
    """Train every candidate on every seed, keep the policies, and log the trials in `record`."""
    training = training_for(job, scoring, [c.method for c in candidates], seeds, keep=True)
    grid = grid_of(candidates, training.candidates_per_pack)
    trials = run_trials(job, title, record, training, grid, len({c.id for c in candidates}))
    rows = trials.final_rows()
    if errors := [row for row in rows if row.error]:
        raise RunError(f"{title} failed. {summaries.first_failure(History(errors))}")
    if all(len(round_of(row).diverged) == len(seeds) for row in rows):
        raise DivergedError(f"No policy survived. {summaries.first_failure(trials)}")
    return trials


def run_trials(
    job: JobContext, title: str, record: str, training: Training, strategy: Strategy, count: int
) -> Trials:
    """Run what `strategy` asks for. `count` candidates are expected, for the progress bar."""
    done = job.run.read_trials(record).without_errors()
    if training.keep:
        whole = _with_whole_policies(job, done, training.seeds)
        if whole != done and record == rundir.TRAINING:
            # The policy trained on the whole target may have the name of one of these.
            job.run.folder.remove(rundir.FINAL)
        done = whole
    each = training.settings.steps * len(training.seeds)
    with job.progress.stage(title, each * count, each * len(done.final_rows())) as advance:
        search = Search(
            strategy,
            training.rounds,
            done,
            round_writer(job, record, advance),
            lambda trials: job.run.write_trials(record, trials),
            Checkpoints(job.run, record, job.progress),
        )
        if begun := [row for rows in search.running.values() for row in rows]:
            advance(sum(round_of(row).training.gradient_steps for row in begun))
        if search.running:
            job.progress.note("Going on from a checkpoint.")
        if job.resources:
            from tuners.runner import on_ray

            on_ray(job.shared_arrays.share(training), search, job.resources)
        else:
            in_process(training, search)
    return search.history


def round_writer(
    job: JobContext, record: str, advance: Advance
) -> Callable[[TrialRow, Outcome], None]:
    """Takes each round as it comes: its TensorBoard point, its policies and its progress."""

    def write(row: TrialRow, outcome: Outcome) -> None:
        member = record == rundir.SEARCH and job.spec.population
        name = f"member-{row.trial}" if member else candidate_of(row.point).policy_name
        tensorboard.log(job.run, f"{record.removesuffix('.json')}/{name}", row)
        for seed, content in outcome.payload.items():
            job.run.folder.write(policy_file(row, seed), content)
        advance(round_of(row).training.gradient_steps)

    return write


def _with_whole_policies(job: JobContext, done: Trials, seeds: tuple[int, ...]) -> Trials:
    lost = set()
    for row in done.final_rows():
        try:
            for seed in () if row.stopped else set(seeds) - round_of(row).diverged.keys():
                stored_policy(job.run, policy_file(row, seed))
        except InputError:
            job.progress.note(f"Warning: a policy for {summaries.described(row)} is damaged.")
            lost.add(row.trial)
    if lost and any(round_of(row).raced for row in done.rows):
        # A race's scores rest on all its candidates.
        return History()
    return History([row for row in done.rows if row.trial not in lost])


def race_in_env(job: JobContext, record: str, trials: Trials, budget: int) -> Trials:
    """Spend `budget` episodes on a stage's stored policies, and write its `record` again."""
    env, most = job.inputs.env, job.spec.episodes
    if not (env and budget):
        return trials

    def play(row: TrialRow, seeds: list[int], episodes: slice) -> np.ndarray:
        actors = stack([stored_policy(job.run, policy_file(row, seed)) for seed in seeds])
        starts = np.array([episode_seeds(seed, Purpose.RACE, most)[episodes] for seed in seeds])
        return rollouts(actors, env, starts).mean(axis=1)

    job.progress.note("Giving more episodes to the λ still in contention...")
    trials = race(trials, play, budget, most)
    job.run.write_trials(record, trials)
    return trials

"""The search stage of `tune`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from adaptlam.jobs import generations, strategies, tables
from adaptlam.jobs.checkpoints import Checkpoints
from adaptlam.jobs.context import Context
from adaptlam.jobs.objective import Training
from adaptlam.jobs.racing import race_in_env
from adaptlam.jobs.trials import round_writer, run_trials, training_for
from adaptlam.runs import rundir
from adaptlam.runs.results import Searched
from adaptlam.runs.trials import Trials
from adaptlam.settings.candidate import Candidate
from tuners.history import Point

_TITLE = "Searching for λ"


class Found(NamedTuple):
    winner: Candidate
    summary: Searched
    warnings: list[str]


def search(job: Context, hint: Mapping[str, Candidate]) -> Found:
    """Find the best candidate.

    All that the search sees of the prediction is `hint`: for a warm start, a candidate by method.
    """
    trials = job.run.read_trials(rundir.SEARCH)
    # The export closes the search: later stages rest on its outcome, failures and all.
    if not (trials.rows and job.run.has(rundir.STUDY)):
        trials = _run(job, hint)
    if trials.best() and not job.run.has_whole_study():
        from tuners.bayesian import export_study

        others = strategies.SearchSpace(job.spec, hint).others()
        job.run.folder.write(rundir.STUDY, export_study(trials, "lambda", others))
    return Found(*tables.searched(trials, job.spec), tables.failures(trials, "In the search"))


def _run(job: Context, hint: Mapping[str, Candidate]) -> Trials:
    spec, seeds = job.spec, job.spec.training_seeds
    scoring, space = (
        job.scoring.for_stage("search", seeds, job.models),
        strategies.SearchSpace(spec, hint),
    )
    options = {"keep": scoring.race_episodes > 0, "checks": strategies.checks(spec)}
    training = training_for(job, scoring, spec.methods, seeds, **options)
    if spec.population:
        trials = _evolve(job, training, space.initial_members())
    else:
        strategy, count = space.strategy(training.candidates_per_pack)
        trials = run_trials(job, _TITLE, rundir.SEARCH, training, strategy, count)
        trials = race_in_env(job, rundir.SEARCH, trials, scoring.race_episodes)
    return trials


def _evolve(job: Context, training: Training, initial: list[Point]) -> Trials:
    from tuners.population import Population, Snapshot
    from tuners.runner import Storage

    spec, run = job.spec, job.run
    assert job.resources
    trials = run.read_trials(rundir.SEARCH)

    def keep(snapshot: Snapshot) -> None:
        if snapshot.round < spec.generations:
            generations.keep(run, snapshot)
        run.write_trials(rundir.SEARCH, snapshot.history)

    if len(trials.rows) < len(initial) * spec.generations:
        start, total = generations.latest(run, job.progress), spec.steps * spec.seeds * len(initial)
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
    generations.discard(run)
    return trials

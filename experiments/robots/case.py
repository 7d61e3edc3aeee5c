"""One task with one seed: every row of the table, by the stages of `tune` and in this process."""

import time
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from adaptlam.jobs.compare import compare
from adaptlam.jobs.context import JobContext, predict_and_decide
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.policies import stored_policy
from adaptlam.jobs.predict import recall
from adaptlam.jobs.scoring_plan import plan_scoring
from adaptlam.jobs.search import search
from adaptlam.methods import igdf, otdf
from adaptlam.methods.sources import prepare_sources
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.results import ComparisonRow, Cost
from adaptlam.settings.candidate import Candidate, Contender, Rule
from experiments.robots.datasets import Datasets, logged_return
from experiments.robots.plan import Protocol
from experiments.robots.tasks import ROBOTS, Task, env_args

# The papers average over a batch of 128 target rows and what a filter leaves of 128 source rows.
RIVALS = {
    "dara": Candidate(0.5, "dara"),
    "igdf": Candidate(igdf.KEPT_SHARE / (1 + igdf.KEPT_SHARE), "igdf"),
    "otdf": Candidate(otdf.KEPT_SHARE / (1 + otdf.KEPT_SHARE), "otdf"),
}
BASELINES = {"target only": Candidate(0), "source only": Candidate(1), "λ = 0.5": Candidate(0.5)}
# What correcting adds to λ = 0.5, whatever the default does.
CORRECTED = {"corrected": Candidate(0.5, "corrected")}
DEFAULT = "recommended"
_PREPARING = "preparing.json"


class Row(BaseModel):
    method: str
    lam: float
    actor_lam: float | None
    episode_return: float | None
    """None if it diverged."""
    cost: Cost
    """Of choosing its λ, preparing its source and training it."""
    verdict: str | None
    """By `assess` with no environment."""


class Case(BaseModel):
    task: Task
    seed: int
    logged: float
    rows: dict[str, Row]
    predicted: float
    """Corollary 2's λ for the source as the searched candidate has it."""
    calibrated: float
    seconds: float
    """Of the command that finished the case."""


class _Preparing(BaseModel):
    seconds: dict[str, float] = {}


def run_case(protocol: Protocol, data: Datasets, task: Task, seed: int, out: Path) -> Case:
    """`out` is the case's run directory, from which it goes on if it was stopped."""
    started, target, source = time.monotonic(), data.target(task, seed), data.source(task)
    arguments = env_args(task.robot, task.change) | protocol.settings.get("env_args", {})
    env = {"env": ROBOTS[task.robot].env, "env_args": arguments}
    # The search trains on the even seed, and the table's policies on the odd one.
    options = protocol.settings | env | {"seed": 2 * seed, "seeds": 1, "history": "none"}
    inputs, searching = (prepare(target, source, options | more) for more in ({}, protocol.search))
    scoring = plan_scoring(inputs, {"search": 1, "comparison": 1})
    run = rundir.RunDir(out)
    with run.claim(inputs.manifest("tune"), inputs.spec):
        # The environment plays no part in this.
        job = predict_and_decide(scoring, recall(inputs), run, Progress())
        predicted = job.predicted
        default = predicted.recommended.candidate()
        preparing = _prepare(job, [*RIVALS, *CORRECTED])
        found = search(replace(job, scoring=replace(scoring, inputs=searching)), {})
        given = BASELINES | CORRECTED | RIVALS
        contenders = [
            *(Contender(name, Rule.GIVEN, candidate) for name, candidate in given.items()),
            Contender("predicted", Rule.PREDICTED, Candidate(predicted.lam)),
            Contender(DEFAULT, Rule.RECOMMENDED, default),
            Contender("searched", Rule.SEARCHED, found.winner),
        ]
        compared = compare(job, "", contenders, (2 * seed + 1,), found.summary)
        rows = {row.name: _row(job, row, preparing.get(row.method, 0)) for row in compared.rows}
    return Case(
        task=task,
        seed=seed,
        logged=logged_return(target),
        rows=rows,
        predicted=predicted.after(found.winner.method).lam,
        calibrated=predicted.candidate(found.winner.method).lam,
        seconds=time.monotonic() - started,
    )


def _prepare(job: JobContext, methods: list[str]) -> dict[str, float]:
    """Each method's CPU seconds. The job keeps what they fit, so only the first time counts."""
    record, inputs = job.run.read(_PREPARING, _Preparing) or _Preparing(), job.inputs
    for method in methods:
        if method not in record.seconds:
            started = time.process_time()
            prepare_sources(inputs.pair, inputs.sources, [method], job.models)
            record.seconds[method] = time.process_time() - started
            job.run.write(_PREPARING, record)
    return record.seconds


def _row(job: JobContext, row: ComparisonRow, preparing: float) -> Row:
    verdict = None
    if row.seeds and not job.assessor.objection:
        policy = stored_policy(job.run, rundir.policy_file(row.policy_name, row.seeds[0]))
        verdict = job.assessor.assess(policy).verdict
    return Row(
        method=row.method,
        lam=row.lam,
        actor_lam=row.settings.get("actor_lam"),
        episode_return=row.score,
        cost=row.cost + Cost(cpu_seconds=preparing),
        verdict=verdict,
    )

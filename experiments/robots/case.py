"""One task with one seed: every row of the table, in this process."""

from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

import adaptlam
from adaptlam.jobs.compare import compare
from adaptlam.jobs.context import predict_and_decide
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.scoring_plan import plan_scoring
from adaptlam.methods import otdf
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.settings.candidate import Candidate, Contender, Rule
from adaptlam.training.policies.policy import actors_of
from experiments.robots.datasets import Datasets, logged_return
from experiments.robots.plan import Protocol
from experiments.robots.tasks import ROBOTS, Task, env_args

# The papers average over a batch of 128 target rows and what a filter leaves of 128 source rows.
_OTDF = Candidate(otdf.KEPT_SHARE / (1 + otdf.KEPT_SHARE), "otdf")
RIVALS = {
    "dara": Candidate(0.5, "dara"),
    "igdf": Candidate(0.75 / 1.75, "igdf"),
    "otdf": replace(_OTDF, overrides={"behaviour_penalty": 0.5}),
}
# IGDF's authors keep three quarters of the source for Walker2d only.
STRICT = {"igdf": Candidate(0.25 / 1.25, "igdf-25")}
BASELINES = {"target only": Candidate(0), "λ = 0.5": Candidate(0.5)}
CLONE, DEFAULT = "clone", "default"
ROWS = (CLONE, *BASELINES, *RIVALS, DEFAULT)


class Case(BaseModel):
    task: Task
    seed: int
    logged: float
    returns: dict[str, float | None]
    """For each of `ROWS`. None if it diverged."""
    kept: str
    """The candidate that the default kept."""
    lam: float
    verdict: str


def run_case(protocol: Protocol, data: Datasets, task: Task, seed: int, out: Path) -> Case:
    """`out` holds the case's run directories, from which it goes on if it was stopped."""
    both = data.target(task, seed), data.source(task)
    arguments = env_args(task.robot, task.change) | protocol.settings.get("env_args", {})
    env = {"env": ROBOTS[task.robot].env, "env_args": arguments}
    own = {"seed": seed, "seeds": 1, "history": "none"}
    inputs = prepare(*both, protocol.settings | env | own | {"lam": 0.5})
    given = BASELINES | RIVALS | (STRICT if task.robot != "walker2d" else {})
    contenders = [Contender(name, Rule.GIVEN, candidate) for name, candidate in given.items()]
    scoring, run = plan_scoring(inputs, {"comparison": 1}), rundir.RunDir(out / "rivals")
    with run.claim(inputs.manifest("train"), inputs.spec):
        job = predict_and_decide(scoring, None, run, Progress())
        returns = {row.name: row.score for row in compare(job, "", contenders, (seed,)).rows}

    # The shipped job, which never sees the environment. Its first candidate is the logs' clone.
    result = adaptlam.train(*both, out=out / DEFAULT, **protocol.default | own)
    files = rundir.policy_file(result.comparison[0].policy_name, seed), rundir.POLICY
    starts = episode_seeds(seed, Purpose.SCORE, inputs.spec.episodes)[None]
    for name, file in zip((CLONE, DEFAULT), files, strict=True):
        actors = actors_of(adaptlam.load_policy(out / DEFAULT / file))
        returns[name] = float(rollouts(actors, inputs.env, starts).mean())
    return Case(
        task=task,
        seed=seed,
        logged=logged_return(both[0]),
        returns=returns,
        kept=result.policy.candidate,
        lam=result.policy.lam,
        verdict=result.assessment.verdict,
    )

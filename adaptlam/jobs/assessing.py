"""The stage that assesses a run's policy against the logs, and the choice within a cost limit."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from adaptlam.errors import StorageError, printable
from adaptlam.jobs.comparison import Comparison
from adaptlam.jobs.context import Context
from adaptlam.jobs.policies import stored_policy
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.results import ChosenPolicy, ComparisonRow, best
from adaptlam.scoring.assessment import estimates
from adaptlam.scoring.assessment.estimates import Estimate
from adaptlam.scoring.model import mean_returns
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import Policy, stack

FAILED = "Assessing failed"
RETRY = "Repeat the command to assess the policy again. Its training is kept."
Trained = tuple[ComparisonRow, int]
"""A policy, by its row and its seed."""


def stored_assessment(
    job: Context, comparison: Comparison, chosen: ChosenPolicy | None
) -> Assessment:
    """Of the chosen policy, or if none was chosen, of the one that the model rates highest."""
    found, measured = job.run.read(rundir.ASSESSMENT, Assessment), _measured(job, chosen)
    about = {"candidate": chosen.candidate, "seed": chosen.seed} if chosen else {}
    # Stages that were done again may have chosen another policy than the one assessed.
    done = found and not has_failed(found) and about.items() <= dict(found).items()
    if not (done or job.failures):
        with job.progress.stage("Assessing", 1), _surviving_failure(job):
            found = _assess(job, comparison, chosen, measured)
    if job.failures:
        found = job.assessor.unknown(job.failures[0], measured).model_copy(update={"advice": RETRY})
    assert found
    found = found.model_copy(update=about)
    job.run.write(rundir.ASSESSMENT, found)
    return found


def has_failed(assessment: Assessment) -> bool:
    """Whether it only reports a failure, so that the stage is still to be done."""
    return any(reason.startswith(FAILED) for reason in assessment.reasons)


def _assess(
    job: Context, comparison: Comparison, chosen: ChosenPolicy | None, measured: Estimate | None
) -> Assessment:
    if reason := job.assessor.objection:
        return job.assessor.unknown(reason, measured)
    if chosen:
        return job.assessor.assess(stored_policy(job.run, rundir.POLICY), measured)
    row, seed = _in_order(job, comparison)[0]
    found = job.assessor.assess(_policy(job, (row, seed)))
    return found.model_copy(update={"candidate": row.name, "seed": seed})


@contextmanager
def _surviving_failure(job: Context) -> Iterator[None]:
    """The policies are trained and saved, and the job must not be lost for want of a verdict."""
    try:
        yield
    except (StorageError, OSError):
        raise
    except Exception as error:
        job.failures.append(printable(f"{FAILED}: {type(error).__name__}: {error}"))
        # The tests make this warning an error, so that a bug cannot pass for an unknown verdict.
        warnings.warn(job.failures[-1], RuntimeWarning, stacklevel=1)


def best_within_limit(job: Context, comparison: Comparison) -> Trained | None:
    """The best policy that is shown to keep to the cost limit, or else the one that costs least.

    None if checking fails. The assessment then reports that, and a repeat chooses again.
    """
    with _surviving_failure(job):
        return _best_within_limit(job, comparison)
    return None


def _best_within_limit(job: Context, comparison: Comparison) -> Trained:
    costs = {}
    with job.progress.stage("Checking costs", len(comparison.rows)) as advance:
        for place, trained in enumerate(ordered := _in_order(job, comparison)):
            found = job.assessor.assess(_policy(job, trained))
            if found.within_limit:
                return trained
            costs[place] = found.cost or 0
            advance(1)
    return ordered[min(costs, key=costs.__getitem__)]


def _in_order(job: Context, comparison: Comparison) -> list[Trained]:
    """Each candidate's best seed, the best candidate first."""
    rows = {row.policy_name: row for row in reversed(comparison.rows) if row.seeds}.values()
    trained = [(row, max(row.seeds, key=lambda s: row.seed_scores.get(s, -np.inf))) for row in rows]
    if best(comparison.rows):
        returns = np.array([row.score for row, _ in trained], dtype=float)
    else:
        actors, assessor = stack([_policy(job, one) for one in trained]), job.assessor
        # One seed for all, so that they meet the same luck.
        members = [Member(row.lam, job.spec.seed) for row, _ in trained]
        starts = assessor.target.first_observations()
        returns = mean_returns(assessor.ensemble, actors, members, starts, assessor.horizon)
    lost = np.array([row.lost_seeds for row, _ in trained])
    return [trained[k] for k in np.lexsort((-returns, lost, np.isnan(returns)))]


def _policy(job: Context, trained: Trained) -> Policy:
    return stored_policy(job.run, rundir.policy_file(trained[0].policy_name, trained[1]))


def _measured(job: Context, chosen: ChosenPolicy | None) -> Estimate | None:
    if not job.inputs.env or chosen is None or chosen.score is None:
        return None
    if chosen.interval:
        return estimates.measured(chosen.score, chosen.interval, chosen.episodes)
    # One episode says nothing of the spread. All of a set of levels leave none.
    spread = abs(chosen.score) + np.abs(job.inputs.pair.target.returns()).max()
    return Estimate(chosen.score, 0 if job.inputs.same_episodes else float(spread))

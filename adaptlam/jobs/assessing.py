"""The stage that assesses a run's policy against the logs, and the choice within a cost limit."""

from contextlib import suppress

import numpy as np

from adaptlam.errors import StorageError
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

Trained = tuple[ComparisonRow, int]
"""A policy, by its row and its seed."""


def stored_assessment(
    job: Context, comparison: Comparison, chosen: ChosenPolicy | None
) -> Assessment:
    """Of the chosen policy, or if none was chosen, of the one that the model rates highest."""
    if stored := job.run.read(rundir.ASSESSMENT, Assessment):
        return stored
    assessor, measured = job.assessor, _measured(job, chosen)
    about = {"candidate": chosen.candidate, "seed": chosen.seed} if chosen else {}
    with job.progress.stage("Assessing", 1):
        try:
            if reason := assessor.objection:
                found = assessor.unknown(reason, measured)
            elif chosen:
                found = assessor.assess(stored_policy(job.run, rundir.POLICY), measured)
            else:
                row, seed = _in_order(job, comparison)[0]
                found = assessor.assess(_policy(job, (row, seed)))
                about = {"candidate": row.name, "seed": seed}
        except (StorageError, OSError):
            raise
        except Exception as error:
            # The policy is trained and saved, and the job must not be lost for want of a verdict.
            found = assessor.unknown(f"Assessing failed: {type(error).__name__}: {error}", measured)
    found = found.model_copy(update=about)
    job.run.write(rundir.ASSESSMENT, found)
    return found


def best_within_limit(job: Context, comparison: Comparison) -> Trained | None:
    """The best policy that is shown to keep to the cost limit, or else the one that costs least.

    None if the model fails, which the assessment of the usual choice then reports.
    """
    with suppress(ArithmeticError, ValueError):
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
    return [trained[k] for k in np.argsort(-returns, kind="stable")]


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

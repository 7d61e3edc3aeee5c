"""The last stage: the history's entry, result.json and the report."""

from adaptlam.jobs import collapse, past_jobs
from adaptlam.jobs.choice import Choice
from adaptlam.jobs.comparison import Comparison
from adaptlam.jobs.context import Context
from adaptlam.jobs.search import Found
from adaptlam.report.page import write_report
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.results import Cost, Prediction, Result

OVER_LIMIT = "No candidate is shown to be within the cost limit, the saved policy included."


def finish(
    job: Context,
    comparison: Comparison,
    choice: Choice,
    assessment: Assessment,
    predicted: Prediction | None,
    found: Found | None = None,
) -> Result:
    inputs, searched = job.inputs, found.summary if found else None
    stages = predicted, searched, comparison, choice
    result = Result(
        command="tune" if searched else "train",
        algo=job.spec.algo,
        env=job.spec.env,
        target_transitions=len(inputs.pair.target),
        source_transitions=len(inputs.pair.source),
        target_name=inputs.target_name,
        source_names=inputs.source_names,
        scoring=job.scoring.kind,
        scorer=job.scoring.scorer_name,
        episodes=max(row.episodes for row in comparison.rows),
        same_episodes=inputs.same_episodes,
        predicted=predicted,
        searched=searched,
        comparison=comparison.rows,
        policy=choice.policy,
        assessment=assessment,
        total_cost=sum((stage.cost for stage in stages if stage), Cost()),
        warnings=tuple(
            warning
            for stage in (inputs, predicted, found, comparison)
            if stage
            for warning in stage.warnings
        )
        + tuple(collapse.warnings(job, comparison, choice.policy))
        + (OVER_LIMIT,) * (assessment.within_limit is False),
    )
    job.run.folder.remove(rundir.CHECKPOINTS)
    # Before the result, whose presence makes a repeated command skip all this.
    past_jobs.record(
        inputs.manifest(result.command).digest(), inputs, result, job.run, job.progress
    )
    job.run.write(rundir.RESULT, result)
    write_report(job.run)
    return result

"""Finishing a run, and repeating the command of one that is finished."""

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.jobs.compare import Comparison, PolicyChoice
from adaptlam.jobs.context import JobContext
from adaptlam.jobs.inputs import Inputs
from adaptlam.jobs.policies import stored_policy
from adaptlam.jobs.search import Found
from adaptlam.prediction.history import past_jobs
from adaptlam.progress import Progress
from adaptlam.report.page import write_report
from adaptlam.report.wording import OVER_LIMIT
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.results import ChosenPolicy, Cost, Result
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.groups import NO_HISTORY
from adaptlam.settings.spec import Spec
from adaptlam.training.policies.policy import to_bytes

# Observations asked about, from each dataset.
PROBED_ROWS = {"vector": 1000, "state": 1000, "image": 100}
# Actions that all lie within this share of the data's range count as one.
NARROWEST = 1e-3


def finish(
    job: JobContext,
    comparison: Comparison,
    choice: PolicyChoice,
    assessment: Assessment,
    found: Found | None = None,
) -> Result:
    inputs, searched = job.inputs, found.summary if found else None
    stages = job.predicted, searched, comparison, choice
    warnings = [*inputs.warnings, *job.decision.warnings, *(found.warnings if found else ())]
    warnings += comparison.warnings + _collapse_warnings(job, comparison, choice.policy)
    if assessment.within_limit is False:
        warnings.append(OVER_LIMIT)
    named = choice.policy and choice.policy.candidate
    kept = next((row for row in comparison.rows if row.name == named), None)
    result = Result(
        command="tune" if searched else "train",
        algo=kept.algo if kept and kept.algo else job.spec.algo,
        gamma=float(job.spec.gamma),
        env=job.spec.env,
        target_transitions=len(inputs.pair.target),
        source_transitions=len(inputs.pair.source),
        target_name=inputs.target_name,
        source_names=inputs.source_names,
        memory=inputs.pair.layout.memory,
        dead_times=inputs.dead_times,
        scoring=job.scoring.kind,
        scorer=job.scoring.scorer_name,
        episodes=max(row.episodes for row in comparison.rows),
        same_episodes=inputs.same_episodes and not (choice.policy and choice.policy.act == "drawn"),
        predicted=job.predicted,
        searched=searched,
        comparison=comparison.rows,
        policy=choice.policy,
        assessment=assessment,
        total_cost=sum((stage.cost for stage in stages if stage), Cost()),
        warnings=tuple(warnings),
    )
    job.run.folder.remove(rundir.CHECKPOINTS)
    # Before the result, whose presence makes a repeated command skip all this.
    record(inputs, result, job.run, job.progress)
    job.run.write(rundir.RESULT, result)
    write_report(job.run)
    return result


def record(inputs: Inputs, result: Result, run: RunDir, progress: Progress) -> None:
    """Add the job to the history. Its result stands whether or not the history can take it."""
    if inputs.spec.history == NO_HISTORY:
        return
    job = inputs.manifest(result.command).digest()
    entry = past_jobs.entry_of(job, run.folder.location, inputs.pair, inputs.spec, result)
    try:
        inputs.history.add(entry)
    except InputError as error:
        progress.note(f"Warning: this job was not recorded. {error}")


def _collapse_warnings(
    job: JobContext, comparison: Comparison, chosen: ChosenPolicy | None
) -> list[str]:
    """Too high a learning rate can leave a policy that ignores its observations.

    It looks at the run's policy or, where the user is to choose, at any that they could.
    """
    pair = job.inputs.pair
    samples = [_spaced(data) for data in (pair.target, pair.source)]
    observations, logged = (np.concatenate(parts) for parts in zip(*samples, strict=True))
    if not np.ptp(observations, axis=0).any() or not np.ptp(logged, axis=0).any():
        return []
    narrowest = 0 if pair.layout.discrete else NARROWEST * np.ptp(logged, axis=0)
    files = {rundir.POLICY: "The saved policy"}
    if chosen is None:
        files = {
            rundir.policy_file(row.policy_name, seed): f"The policy for {row.name}, seed {seed},"
            for row in comparison.rows
            for seed in row.seeds
        }
    found = []
    for name, title in files.items():
        actions = stored_policy(job.run, name).acting("greedy").act(observations)
        spread = np.ptp(actions, axis=0)
        if np.all((spread <= narrowest) | (np.ptp(logged, axis=0) == 0)):
            found.append((title, ", ".join(f"{x:.3g}" for x in np.ravel(actions[0])[:6])))
    if not found:
        return []
    (title, action), others = found[0], f" So have {len(found) - 1} more." if found[1:] else ""
    return [
        f"{title} has collapsed: it gives one constant action ({action}) whatever it observes."
        f"{others} Unless that action is always the best, lower --learning-rate or raise --steps."
    ]


def _spaced(data: Transitions) -> tuple[np.ndarray, np.ndarray]:
    """The observations and actions of rows from all over the dataset."""
    count = min(len(data), PROBED_ROWS[data.observation_kind])
    rows = np.linspace(0, len(data) - 1, count).astype(np.int64)
    return data.frames[data.frame_index[rows]], data.actions[rows]


def finished_result(run: RunDir, spec: Spec, progress: Progress) -> Result | None:
    """The result of a run that has nothing left to do.

    None for one that is unfinished, whose assessing failed, or that has a damaged file which its
    stages must make again.
    """
    if (result := run.read(rundir.RESULT, Result)) is None:
        return None
    run.mend(spec)
    if damaged := _damaged(run, result, progress):
        progress.note(f"Warning: {run}/{damaged[0]} is damaged, so it is made again.")
        return None
    if result.assessment and result.assessment.failed:
        progress.note(f"Assessing failed in {run}, so it is tried again.")
        return None
    progress.note(f"{run} already holds this run, finished.")
    if not (run.folder.read(rundir.REPORT) or b"").rstrip().endswith(b"</html>"):
        write_report(run)
    return result


def _damaged(run: RunDir, result: Result, progress: Progress) -> list[str]:
    # A file that is gone, unless it is the run's own policy, was deleted to save room.
    names = {rundir.policy_file(r.policy_name, seed) for r in result.comparison for seed in r.seeds}
    damaged = [name for name in sorted(names) if run.has(name) and not _loads(run, name)]
    if run.has(rundir.STUDY) and not run.has_whole_study():
        damaged.append(rundir.STUDY)
    if (chosen := result.policy) and not _loads(run, rundir.POLICY):
        row = next(row for row in result.comparison if row.name == chosen.candidate)
        if not _loads(run, original := rundir.policy_file(row.policy_name, chosen.seed)):
            return [rundir.POLICY, *damaged]
        policy = stored_policy(run, original)
        policy.contenders = chosen.contenders
        run.folder.write(rundir.POLICY, to_bytes(policy))
        progress.note(f"Warning: {run}/{rundir.POLICY} was damaged, and has been restored.")
    return damaged


def _loads(run: RunDir, name: str) -> bool:
    try:
        stored_policy(run, name)
    except InputError:
        return False
    return True

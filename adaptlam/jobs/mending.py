"""Repeating the command of a finished run, which does again what is damaged or failed."""

from adaptlam.errors import InputError
from adaptlam.jobs.assessing import has_failed
from adaptlam.jobs.policies import stored_policy
from adaptlam.progress import Progress
from adaptlam.report.page import write_report
from adaptlam.runs import rundir
from adaptlam.runs.results import Result
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.spec import Spec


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
    if result.assessment and has_failed(result.assessment):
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
        run.folder.write(rundir.POLICY, run.folder.read(original) or b"")
        progress.note(f"Warning: {run}/{rundir.POLICY} was damaged, and has been restored.")
    return damaged


def _loads(run: RunDir, name: str) -> bool:
    try:
        stored_policy(run, name)
    except InputError:
        return False
    return True

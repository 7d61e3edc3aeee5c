"""The train job: given, predicted or adaptive λ, trained in this process."""

from pathlib import Path

from adaptlam.data.splits import check_can_hold_out
from adaptlam.jobs import past_jobs
from adaptlam.jobs.choice import choose_policy
from adaptlam.jobs.comparison import compare, row_name
from adaptlam.jobs.context import Context
from adaptlam.jobs.finish import finish, finished_result
from adaptlam.jobs.inputs import Inputs, refuse_tune_settings
from adaptlam.jobs.predict import stored_prediction
from adaptlam.jobs.schedules import ADAPTIVE
from adaptlam.jobs.scoring_plan import plan_scoring
from adaptlam.progress import Progress
from adaptlam.runs.results import Prediction, Result
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.candidate import Candidate


def train(inputs: Inputs, out: str | Path, progress: Progress) -> Result:
    """Run or resume the job in the run directory `out`. Bad input is refused before any write."""
    spec, run, manifest = inputs.spec, RunDir(out), inputs.manifest("train")
    refuse_tune_settings(spec)
    if isinstance(spec.lam, str):
        check_can_hold_out(inputs.pair.target, spec.folds)
    lambdas = 1 if isinstance(spec.lam, str) else len(spec.lam)
    scoring = plan_scoring(inputs, {"comparison": lambdas * len(spec.method) * spec.seeds})
    past = past_jobs.recall_for(run, inputs, manifest) if spec.lam == "auto" else None

    with run.claim(manifest, spec):
        if result := finished_result(run, progress):
            return result
        job = Context(inputs, scoring, run, progress)
        predicted = stored_prediction(job, past) if past else None
        candidates = _candidates(inputs, predicted)
        comparison = compare(job, "Training", candidates, spec.training_seeds, predicted)
        choice = choose_policy(job, comparison)
        return finish(job, comparison, choice, predicted)


def _candidates(inputs: Inputs, predicted: Prediction | None) -> dict[str, Candidate]:
    """By the names of their rows."""
    spec = inputs.spec
    if predicted:
        named = [("calibrated", predicted.candidate(method)) for method in spec.method]
    elif isinstance(spec.lam, str):
        named = [("adaptive", ADAPTIVE)]
    else:
        named = [(f"λ = {x:.8g}", Candidate(x, method)) for method in spec.method for x in spec.lam]
    several = len({candidate.method for _, candidate in named}) > 1
    return {row_name(name, c.method) if several else name: c for name, c in named}

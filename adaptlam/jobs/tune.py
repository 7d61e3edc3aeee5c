"""The tune job: predict λ*, search for it on Ray, compare the two, and keep the best policy."""

from pathlib import Path

from adaptlam.data.splits import check_can_hold_out
from adaptlam.errors import InputError
from adaptlam.jobs import past_jobs, strategies
from adaptlam.jobs.choice import choose_policy
from adaptlam.jobs.comparison import compare, row_name
from adaptlam.jobs.context import Context
from adaptlam.jobs.finish import finish, finished_result
from adaptlam.jobs.inputs import Inputs
from adaptlam.jobs.placement import claim_on_ray
from adaptlam.jobs.predict import stored_prediction
from adaptlam.jobs.schedules import ADAPTIVE
from adaptlam.jobs.scoring_plan import plan_scoring
from adaptlam.jobs.search import search
from adaptlam.progress import Progress
from adaptlam.runs.results import Prediction, Result
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.candidate import PLAIN, Candidate


def tune(inputs: Inputs, out: str | Path, progress: Progress) -> Result:
    """Run or resume the job in the run directory `out`. Bad input is refused before any write."""
    spec, run, manifest = inputs.spec, RunDir(out), inputs.manifest("tune")
    if spec.lam != "auto":
        raise InputError(
            "tune chooses λ itself. Use train for a given lam, --grid to list values, or "
            "--compare-adaptive to add adaptive λ."
        )
    check_can_hold_out(inputs.pair.target, spec.folds)
    searching = spec.searched_policies * (1 + len(strategies.checks(spec)))
    scoring = plan_scoring(inputs, {"search": searching, "comparison": spec.compared_policies})
    run.check(manifest)
    if result := finished_result(run, progress):
        return result
    past = past_jobs.recall_for(run, inputs, manifest)

    with claim_on_ray(run, manifest, spec, progress) as resources:
        job = Context(inputs, scoring, run, progress, resources)
        predicted = stored_prediction(job, past)
        hint = {method: predicted.candidate(method) for method in spec.method if spec.warm_start}
        found = search(job, hint)
        candidates = _candidates(inputs, predicted, found.winner)
        title = "Comparing on fresh seeds"
        comparison = compare(job, title, candidates, spec.fresh_seeds, predicted, found.summary)
        choice = choose_policy(job, comparison)
        return finish(job, comparison, choice, predicted, found)


def _candidates(inputs: Inputs, predicted: Prediction, winner: Candidate) -> dict[str, Candidate]:
    """By the names of their rows. `Spec.compared_policies` counts them."""
    spec = inputs.spec
    others = [method for method in spec.method if method != PLAIN]
    return {
        "predicted": Candidate(predicted.lam),
        "calibrated": predicted.candidate(PLAIN),
        "searched": winner,
        **({"adaptive": ADAPTIVE} if spec.compare_adaptive else {}),
        "target only": Candidate(0.0),
        "equal weights": Candidate(0.5),
        "source only": Candidate(1.0),
        "concatenation": Candidate(inputs.pair.concatenation_lambda),
        **{row_name("calibrated", method): predicted.candidate(method) for method in others},
    }

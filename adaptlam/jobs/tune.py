"""The tune job: predict λ*, search for it on Ray, compare the two, and keep the best policy."""

from dataclasses import replace
from pathlib import Path

from adaptlam.data.splits import check_can_hold_out
from adaptlam.errors import InputError
from adaptlam.jobs import past_jobs, strategies
from adaptlam.jobs.assessing import stored_assessment
from adaptlam.jobs.choice import choose_policy
from adaptlam.jobs.comparison import compare, row_name
from adaptlam.jobs.context import Context
from adaptlam.jobs.finish import finish
from adaptlam.jobs.inputs import Inputs
from adaptlam.jobs.limits import check_memory
from adaptlam.jobs.mending import finished_result
from adaptlam.jobs.placement import claim_on_ray
from adaptlam.jobs.predict import stored_prediction
from adaptlam.jobs.schedules import ADAPTIVE
from adaptlam.jobs.scoring_plan import Stage, plan_scoring
from adaptlam.jobs.search import search
from adaptlam.progress import Progress
from adaptlam.runs.results import Prediction, Result
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.candidate import CORRECTED, PLAIN, Candidate
from adaptlam.settings.spec import Spec


def tune(inputs: Inputs, out: str | Path, progress: Progress, on_ray: bool = True) -> Result:
    """Run or resume the job in the run directory `out`. Bad input is refused before any write.

    Without `on_ray` the trials run in this process, which a population's cannot.
    """
    _check(inputs)
    spec, run, manifest = inputs.spec, RunDir(out), inputs.manifest("tune")
    scoring = plan_scoring(inputs, _scorings(spec))
    if spec.fqe_steps and scoring.scorer_name != "fitted-q":
        raise InputError(
            f"fqe_steps is set, but this job's scorer is {scoring.scorer_name}. Add --score-by "
            "fitted-q, or leave out --fqe-steps."
        )
    run.check(manifest)
    if result := finished_result(run, spec, progress):
        return result
    # A cluster's workers may be larger than this machine, which trains only the pilots.
    check_memory(inputs, 1 if spec.address else max(spec.seeds, len(spec.fresh_seeds)))
    past = past_jobs.recall_for(run, inputs, manifest)

    claim = claim_on_ray(run, manifest, spec, progress) if on_ray else run.claim(manifest, spec)
    with claim as resources:
        job = Context.begin(scoring, run, progress, resources)
        predicted = stored_prediction(job, past)
        found = search(job, _hint(spec, predicted) if spec.warm_start else {})
        candidates = _candidates(inputs, predicted, found.winner)
        title = "Comparing on fresh seeds"
        comparison = compare(job, title, candidates, spec.fresh_seeds, predicted, found.summary)
        choice = choose_policy(job, comparison, predicted)
        assessment = stored_assessment(job, comparison, choice.policy)
        return finish(job, comparison, choice, assessment, predicted, found)


def _candidates(inputs: Inputs, predicted: Prediction, winner: Candidate) -> dict[str, Candidate]:
    """By the names of their rows. `Spec.compared_policies` counts them."""
    spec, equal, rows = inputs.spec, inputs.spec.equal_shares, len(inputs.pair.source)
    by_size = tuple(len(source) / rows for source in inputs.several)
    adaptive = replace(ADAPTIVE, shares=predicted.shares)
    named = {
        "predicted": Candidate(predicted.lam, shares=predicted.shares),
        "calibrated": predicted.candidate(PLAIN),
        "searched": winner,
        **({"adaptive": adaptive} if spec.compare_adaptive else {}),
        "target only": Candidate(0.0, shares=predicted.shares),
        "equal weights": Candidate(0.5, shares=equal),
        "source only": Candidate(1.0, shares=equal),
        "concatenation": Candidate(inputs.pair.concatenation_lambda, shares=by_size),
    }
    if after := predicted.corrected:
        named[row_name("predicted", CORRECTED)] = Candidate(after.lam, CORRECTED, after.shares)
    named |= {row_name("calibrated", m): predicted.candidate(m) for m in spec.methods}
    if predicted.recommended:
        advised = predicted.recommended.candidate()
        if advised.id not in {predicted.candidate(m).id for m in spec.methods}:
            named["recommended"] = advised
    return named


def _hint(spec: Spec, predicted: Prediction) -> dict[str, Candidate]:
    """The predicted candidate of each method, the recommended method first."""
    first = predicted.recommended.method if predicted.recommended else PLAIN
    return {m: predicted.candidate(m) for m in sorted(spec.methods, key=lambda m: m != first)}


def _check(inputs: Inputs) -> None:
    if inputs.spec.lam != "auto":
        raise InputError(
            "tune chooses λ itself. Use train for a given lam, --grid to list values, or "
            "--compare-adaptive to add adaptive λ."
        )
    if inputs.spec.shares:
        raise InputError("tune chooses the sources' shares itself. Use train for given shares.")
    check_can_hold_out(inputs.pair.target, inputs.spec.folds)


def _scorings(spec: Spec) -> dict[Stage, int]:
    searching = spec.searched_policies * (1 + len(strategies.checks(spec)))
    return {"search": searching, "comparison": spec.compared_policies}

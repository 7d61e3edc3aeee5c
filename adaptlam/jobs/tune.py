"""The tune job: predict λ*, search for it on Ray, compare the two, and keep the best policy."""

from dataclasses import replace
from pathlib import Path

from adaptlam.data.splits import check_can_hold_out
from adaptlam.errors import InputError
from adaptlam.jobs.assess import stored_assessment
from adaptlam.jobs.cluster import claim_on_ray
from adaptlam.jobs.compare import choose_policy, compare
from adaptlam.jobs.context import JobContext, predict_and_decide
from adaptlam.jobs.finish import finish, finished_result
from adaptlam.jobs.inputs import Inputs
from adaptlam.jobs.predict import recall_for
from adaptlam.jobs.scoring_plan import ScoringPlan, Stage, plan_scoring
from adaptlam.jobs.search import checks, search
from adaptlam.progress import Progress
from adaptlam.runs.results import Result
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.candidate import (
    ADAPTIVE,
    Candidate,
    Contender,
    Rule,
    row_name,
)
from adaptlam.settings.spec import Spec
from adaptlam.training.footprint import check_memory


def tune(inputs: Inputs, out: str | Path, progress: Progress, on_ray: bool = True) -> Result:
    """Run or resume the job in the run directory `out`. Bad input is refused before any write.

    Without `on_ray` the trials run in this process, which a population's cannot.
    """
    spec, run, manifest = inputs.spec, RunDir(out), inputs.manifest("tune")
    scoring = plan(inputs)
    run.check(manifest)
    if result := finished_result(run, spec, progress):
        return result
    past = recall_for(run, inputs, manifest)

    claim = claim_on_ray(run, manifest, spec, progress) if on_ray else run.claim(manifest, spec)
    with claim as resources:
        job = predict_and_decide(scoring, past, run, progress, resources)
        found = search(job, _hint(job) if spec.warm_start else {})
        contenders, title = _contenders(job, found.winner), "Comparing on fresh seeds"
        comparison = compare(job, title, contenders, spec.fresh_seeds, found.summary)
        choice = choose_policy(job, comparison)
        assessment = stored_assessment(job, comparison.rows, choice.policy, choice.failure)
        return finish(job, comparison, choice, assessment, found)


def _contenders(job: JobContext, winner: Candidate) -> list[Contender]:
    spec, pair, predicted = job.spec, job.inputs.pair, job.predicted
    assert predicted
    sizes = tuple(len(source) / len(pair.source) for source in job.inputs.sources)
    fixed = {
        Rule.SEARCHED: winner,
        Rule.ADAPTIVE: replace(ADAPTIVE, shares=predicted.shares),
        Rule.TARGET_ONLY: Candidate(0.0, shares=predicted.shares),
        Rule.EQUAL_WEIGHTS: Candidate(0.5, shares=spec.equal_shares),
        Rule.SOURCE_ONLY: Candidate(1.0, shares=spec.equal_shares),
        Rule.CONCATENATION: Candidate(pair.concatenation_lambda, shares=sizes if sizes[1:] else ()),
        Rule.RECOMMENDED: job.decision.recommended.candidate(),
    }
    calibrated, contenders = {predicted.candidate(m).id for m in spec.methods}, []
    for rule, method in spec.compared_rows:
        if rule == Rule.PREDICTED:
            formula = predicted.after(method)
            candidate = Candidate(formula.lam, method, formula.shares)
        else:
            candidate = predicted.candidate(method) if rule == Rule.CALIBRATED else fixed[rule]
        if rule != Rule.RECOMMENDED or candidate.id not in calibrated:
            contenders.append(Contender(row_name(rule.value, method), rule, candidate))
    return contenders


def _hint(job: JobContext) -> dict[str, Candidate]:
    """The predicted candidate of each method, the recommended method first."""
    assert job.predicted
    methods = sorted(job.spec.methods, key=lambda m: m != job.decision.recommended.method)
    return {method: job.predicted.candidate(method) for method in methods}


def plan(inputs: Inputs) -> ScoringPlan:
    """Refuses what the job cannot do."""
    spec = inputs.spec
    if spec.lam != "auto":
        raise InputError(
            "tune chooses λ itself. Use train for a given lam, --grid to list values, or "
            "--compare-adaptive to add adaptive λ."
        )
    if spec.shares:
        raise InputError("tune chooses the sources' shares itself. Use train for given shares.")
    check_can_hold_out(inputs.pair.target, spec.folds)
    scoring = plan_scoring(inputs, _scorings(spec))
    if spec.fqe_steps and scoring.scorer_name != "fitted-q":
        raise InputError(
            f"fqe_steps is set, but this job's scorer is {scoring.scorer_name}. Add --score-by "
            "fitted-q, or leave out --fqe-steps."
        )
    # A cluster's workers may be larger than this machine, which trains only the pilots.
    members = 1 if spec.address else max(spec.seeds, len(spec.fresh_seeds))
    check_memory(inputs.pair.layout, spec, members)
    return scoring


def _scorings(spec: Spec) -> dict[Stage, int]:
    searching = spec.searched_policies * (1 + len(checks(spec)))
    return {"search": searching, "comparison": spec.compared_policies}

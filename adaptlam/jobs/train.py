"""The train job: given, predicted or adaptive λ, trained in this process."""

from dataclasses import replace
from pathlib import Path

from adaptlam.data.splits import check_can_hold_out
from adaptlam.errors import InputError
from adaptlam.jobs import past_jobs
from adaptlam.jobs.assessing import stored_assessment
from adaptlam.jobs.choice import choose_policy
from adaptlam.jobs.comparison import compare, row_name
from adaptlam.jobs.context import Context
from adaptlam.jobs.finish import finish
from adaptlam.jobs.inputs import Inputs, refuse_tune_settings
from adaptlam.jobs.limits import check_memory
from adaptlam.jobs.mending import finished_result
from adaptlam.jobs.objective import candidates_per_pack
from adaptlam.jobs.predict import SourceChecks, stored_checks, stored_prediction
from adaptlam.jobs.schedules import ADAPTIVE
from adaptlam.jobs.scoring_plan import plan_scoring
from adaptlam.progress import Progress
from adaptlam.runs.results import Prediction, Result
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.candidate import AUTO, CORRECTED, PLAIN, Candidate


def train(inputs: Inputs, out: str | Path, progress: Progress) -> Result:
    """Run or resume the job in the run directory `out`. Bad input is refused before any write."""
    spec, run, manifest = inputs.spec, RunDir(out), inputs.manifest("train")
    refuse_tune_settings(spec)
    predicts = spec.lam == "auto" or (len(inputs.sources) > 1 and not spec.shares)
    if predicts or spec.lam == "adaptive":
        _check_can_predict(inputs)
    lambdas = 1 if isinstance(spec.lam, str) else len(spec.lam)
    ways = len(spec.method) * (1 if spec.actor_lam == AUTO else len(spec.actor_lams))
    scoring = plan_scoring(inputs, {"comparison": lambdas * ways * spec.seeds})
    together = min(lambdas * ways, candidates_per_pack(inputs.pair, spec, spec.seeds))
    check_memory(inputs, together * spec.seeds)
    past = past_jobs.recall_for(run, inputs, manifest) if predicts else None

    with run.claim(manifest, spec):
        if result := finished_result(run, spec, progress):
            return result
        job = Context.begin(scoring, run, progress)
        predicted = stored_prediction(job, past) if past else None
        checks = stored_checks(job, predicted) if spec.method == (AUTO,) else None
        candidates = _candidates(inputs, predicted, checks)
        comparison = compare(job, "Training", candidates, spec.training_seeds, predicted)
        if checks:
            comparison.warnings.extend(_warnings(inputs, checks, candidates))
        choice = choose_policy(job, comparison, predicted)
        assessment = stored_assessment(job, comparison, choice.policy)
        return finish(job, comparison, choice, assessment, predicted)


def _candidates(
    inputs: Inputs, predicted: Prediction | None, checks: SourceChecks | None
) -> dict[str, Candidate]:
    """By the names of their rows."""
    spec = inputs.spec
    if predicted and predicted.recommended and spec.method == (AUTO,):
        bases = [predicted.recommended.candidate()]
    elif checks:
        bases = [Candidate(0, CORRECTED if any(checks.corrected) else PLAIN)]
    else:
        bases = [predicted.candidate(m) if predicted else Candidate(0, m) for m in spec.method]
    if len(spec.shares) > 1:
        shares = tuple(share / sum(spec.shares) for share in spec.shares)
        bases = [replace(base, shares=shares) for base in bases]
    if spec.lam == "auto":
        named = [("calibrated", base) for base in bases]
    elif spec.lam == "adaptive":
        named = [("adaptive", replace(ADAPTIVE, method=bases[0].method, shares=bases[0].shares))]
    else:
        named = [(f"λ = {x:.8g}", replace(base, lam=x)) for base in bases for x in spec.lam]
    rows = {row_name(name, c.method) if len(bases) > 1 else name: c for name, c in named}
    if spec.actor_lam == AUTO:
        # The predicted candidates have it already.
        return rows
    several = len(spec.actor_lams) > 1
    return {
        f"{name}, actor {x:.8g}" if several and x is not None else name: replace(c, actor_lam=x)
        for name, c in rows.items()
        for x in spec.actor_lams
    }


def _warnings(inputs: Inputs, checks: SourceChecks, candidates: dict[str, Candidate]) -> list[str]:
    """A weight that the user gives is honoured, even for a source that is of no use."""
    weighted = [c.shares or (1.0,) for c in candidates.values() if c.lam or c.actor_lam]
    return checks.warnings + [
        f"The source {name} is of no use on held-out target episodes, yet has the weight that you "
        "gave it. Leave out --lam and --shares, or use a better source."
        for k, name in enumerate(inputs.source_names)
        if checks.useless[k] and any(shares[k] for shares in weighted)
    ]


def _check_can_predict(inputs: Inputs) -> None:
    try:
        check_can_hold_out(inputs.pair.target, inputs.spec.folds)
    except InputError as error:
        several = " With several sources, give --shares too." * (len(inputs.sources) > 1)
        raise InputError(f"{error}{several}") from None

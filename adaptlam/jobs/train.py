"""The train job: given, predicted or adaptive λ, trained in this process."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from adaptlam.data.splits import check_can_hold_out
from adaptlam.errors import InputError
from adaptlam.jobs.assess import stored_assessment
from adaptlam.jobs.compare import choose_policy, compare
from adaptlam.jobs.context import JobContext, predict_and_decide
from adaptlam.jobs.finish import finish, finished_result
from adaptlam.jobs.inputs import Inputs, refuse_tune_settings
from adaptlam.jobs.objective import candidates_per_pack
from adaptlam.jobs.predict import recall_for
from adaptlam.jobs.scoring_plan import ScoringPlan, plan_scoring
from adaptlam.jobs.selection import select
from adaptlam.prediction.review import USELESS
from adaptlam.progress import Progress
from adaptlam.runs.results import Result
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.candidate import (
    ADAPTIVE,
    AUTO,
    Candidate,
    Contender,
    Rule,
    row_name,
)
from adaptlam.training.footprint import check_memory


def plan(inputs: Inputs) -> ScoringPlan:
    """Refuses what the job cannot do."""
    spec = inputs.spec
    refuse_tune_settings(spec)
    if _predicts(inputs) or spec.lam == "adaptive":
        _check_can_predict(inputs)
    lambdas = 1 if isinstance(spec.lam, str) else len(spec.lam)
    ways = len(spec.method) * (1 if spec.actor_lam == AUTO else len(spec.actor_lams))
    scoring = plan_scoring(inputs, {"comparison": lambdas * ways * spec.seeds})
    together = min(lambdas * ways, candidates_per_pack(inputs.pair, spec, spec.seeds))
    check_memory(inputs.pair.layout, inputs.spec, together * spec.seeds)
    return scoring


def _predicts(inputs: Inputs) -> bool:
    return inputs.spec.lam == "auto" or (len(inputs.sources) > 1 and not inputs.spec.shares)


def train(inputs: Inputs, out: str | Path, progress: Progress) -> Result:
    """Run or resume the job in the run directory `out`. Bad input is refused before any write."""
    spec, run, manifest = inputs.spec, RunDir(out), inputs.manifest("train")
    scoring = plan(inputs)
    past = recall_for(run, inputs, manifest) if _predicts(inputs) else None

    with run.claim(manifest, inputs.undecided or spec):
        if result := finished_result(run, inputs.undecided or spec, progress):
            return result
        job = judge = predict_and_decide(scoring, past, run, progress)
        if inputs.undecided:
            comparison, choice, judge = select(job)
        else:
            contenders = _contenders(job)
            comparison = compare(job, "Training", contenders, spec.training_seeds)
            comparison.warnings.extend(_useless_warnings(job, contenders))
            choice = choose_policy(job, comparison)
        assessment = stored_assessment(judge, comparison.rows, choice.policy, choice.failure)
        return finish(job, comparison, choice, assessment)


def _contenders(job: JobContext) -> list[Contender]:
    """The decision, with every method, λ and actor's weight that the user has listed."""
    spec, predicted, decided = job.spec, job.predicted, job.decision.recommended.candidate()
    bases = [decided]
    bases += [predicted.candidate(m) if predicted else Candidate(0, m) for m in spec.method[1:]]
    bases = [replace(base, shares=spec.given_shares or base.shares) for base in bases]
    rows = []
    for base in bases:
        if spec.lam == "auto":
            own = [Contender(Rule.CALIBRATED.value, Rule.CALIBRATED, base)]
        elif spec.lam == "adaptive":
            adaptive = replace(ADAPTIVE, method=base.method, shares=base.shares)
            own = [Contender(Rule.ADAPTIVE.value, Rule.ADAPTIVE, adaptive)]
        else:
            own = [Contender(f"λ = {x:.8g}", Rule.GIVEN, replace(base, lam=x)) for x in spec.lam]
        rows += [c._replace(name=row_name(c.name, base.method)) if bases[1:] else c for c in own]
    if spec.actor_lam != AUTO:
        rows = [_with_actor(row, x, spec.actor_lams) for row in rows for x in spec.actor_lams]
    return list({row.name: row for row in rows}.values())


def _with_actor(row: Contender, weight: float | None, weights: Sequence[float | None]) -> Contender:
    name = row.name if weight is None or len(weights) == 1 else f"{row.name}, actor {weight:.8g}"
    return Contender(name, row.rule, replace(row.candidate, actor_lam=weight))


def _useless_warnings(job: JobContext, contenders: Sequence[Contender]) -> list[str]:
    """A weight that the user gives is honoured, even for a source that is of no use."""
    weighted = [c.shares or (1.0,) for *_, c in contenders if c.lam or c.actor_lam]
    return [
        f"The source {source.name} is of no use on held-out target episodes, yet has the weight "
        "that you gave it. Leave out --lam and --shares, or use a better source."
        for k, source in enumerate(job.decision.sources)
        if job.spec.method == (AUTO,) and source.verdict == USELESS and any(s[k] for s in weighted)
    ]


def _check_can_predict(inputs: Inputs) -> None:
    try:
        check_can_hold_out(inputs.pair.target, inputs.spec.folds)
    except InputError as error:
        several = " With several sources, give --shares too." if inputs.sources[1:] else ""
        raise InputError(f"{error}{several}") from None

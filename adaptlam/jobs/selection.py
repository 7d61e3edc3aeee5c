"""The default `train`: try a few ways to learn, and keep the simplest that nothing clearly beats.

The rules are in `prediction/decision.py`. This trains the candidates and gathers their evidence.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from adaptlam.assessment.estimates import difference
from adaptlam.errors import DivergedError
from adaptlam.jobs.assess import attempt
from adaptlam.jobs.compare import Comparison, PolicyChoice, choose_policy, compare, confirm
from adaptlam.jobs.context import JobContext, for_learner
from adaptlam.jobs.policies import stored_policy
from adaptlam.prediction import decision
from adaptlam.prediction.direct import explained_share
from adaptlam.runs import rundir
from adaptlam.runs.results import ComparisonRow, Cost
from adaptlam.scoring import summaries
from adaptlam.settings.candidate import Candidate, Contender, Rule
from adaptlam.settings.groups import DIRECT
from adaptlam.training.policies.policy import Policy

TITLES = {"bc": "Cloning the logs", "model": "Improving the clone in the model"}


class Selection(NamedTuple):
    comparison: Comparison
    choice: PolicyChoice
    assessing: JobContext
    """The job, with the models that are to assess the kept policy."""


def select(job: JobContext) -> Selection:
    learners, limited = job.inputs.learners, job.spec.max_cost is not None
    whole = replace(job, models=replace(job.models, half=None))
    # The model learner sees the first half of the data, so the second judges all the candidates.
    judge = replace(job, models=replace(job.models, half=0)) if "model" in learners else whole
    clone = _train(job, "bc")
    if not (job.scoring.kind or limited) and (objection := _objection(whole, clone.rows)):
        return _without_a_model(whole, job, clone, objection)

    comparison = _joined([clone, *(_unless_it_diverges(job, algo) for algo in learners[1:])])
    if job.scoring.kind:
        choice, reason = choose_policy(judge, comparison), decision.BY_SCORE
    else:
        comparison, (kept, contenders, reason) = _in_the_model(judge, comparison)
        unbeaten = kept.name == clone.rows[0].name and not limited
        if unbeaten and decision.wants_larger_clone(job.spec, job.inputs.pair):
            comparison = _joined([comparison, _larger_clone(job)])
            kept, reason = comparison.rows[-1], decision.UNBEATEN
        choice = choose_policy(judge, comparison) if limited else _keep(job, kept, contenders)
    choice = _explained(choice, decision.BY_COST if limited else reason)
    improved = choice.policy and stored_policy(job.run, rundir.POLICY).improved
    return Selection(comparison, choice, judge if improved or limited else whole)


def _objection(job: JobContext, clones: Sequence[ComparisonRow]) -> str | None:
    if not job.decision.trusts_logs:
        return decision.MISLEADING
    assessor, policies = job.assessor, [_policy(job, row) for row in clones if row.seeds]
    return assessor.objection or attempt(lambda: assessor.why_no_judge(policies))


def _in_the_model(
    judge: JobContext, comparison: Comparison
) -> tuple[Comparison, tuple[ComparisonRow, int, str]]:
    """With each row's gain over the first, and what `decision.choose` makes of the gains."""
    rows = [row for row in comparison.rows if row.seeds]
    with judge.progress.stage("Comparing them in a model of the plant", 1):
        totals = [judge.assessor.totals(_policy(judge, row)) for row in rows]
    gains = [[difference(ours, theirs) for theirs in totals] for ours in totals]
    place, contenders, reason = decision.choose([row.name for row in rows], gains)
    found = {
        row.name: {"gain": gain.mean, "gain_interval": gain.interval}
        for row, (gain, *_) in zip(rows, gains, strict=True)
    }
    updated = tuple(row.model_copy(update=found.get(row.name)) for row in comparison.rows)
    return comparison._replace(rows=updated), (rows[place], contenders, reason)


def _without_a_model(
    whole: JobContext, job: JobContext, clone: Comparison, objection: str
) -> Selection:
    """Nothing could compare the policies, so only one that will be kept is trained."""
    explained, trained = explained_share(job.inputs.pair, job.spec.seed), [clone]
    keeps_clone, reason = decision.without_a_model(explained)
    if not keeps_clone and (algo := job.inputs.learners[1]) not in DIRECT:
        trained.append(_unless_it_diverges(job, algo, every_way=False))
    elif keeps_clone and decision.wants_larger_clone(job.spec, job.inputs.pair):
        trained.append(_larger_clone(job))
    # The last has the predicted λ, which for the clone is the best for held-out actions.
    *_, kept = (row for row in _joined(trained).rows if row.seeds)
    choice = _explained(_keep(job, kept), f"{objection} {reason}")
    return Selection(_joined(trained), choice, whole)


def _unless_it_diverges(job: JobContext, algo: str, every_way: bool = True) -> Comparison:
    """One learner's failure must not cost the user the others' policies."""
    try:
        return _train(job, algo, every_way)
    except DivergedError as error:
        return Comparison([], (), Cost(), [f"{algo.upper()} was left out. {error}"])


def _larger_clone(first: JobContext) -> Comparison:
    job = for_learner(first, "bc")
    inputs = replace(job.inputs, spec=job.spec.model_copy(update=decision.LARGER_CLONE))
    job = replace(job, scoring=replace(job.scoring, inputs=inputs))
    shares, rate = job.decision.recommended.shares, {"learning_rate": job.spec.learning_rate}
    way = Candidate(0.0, shares=shares, overrides=rate, algo="bc")
    contenders = [Contender("larger clone, logs alone", Rule.TARGET_ONLY, way)]
    record = rundir.for_learner(rundir.TRAINING, "bc-larger")
    return compare(
        job, "Cloning with a larger network", contenders, job.spec.training_seeds, record=record
    )


def _train(first: JobContext, algo: str, every_way: bool = True) -> Comparison:
    """One learner's candidates, the simplest first."""
    job = for_learner(first, algo)
    assert job.predicted
    ways = decision.ways_to_mix(job.decision, job.predicted)
    if first.decision.useless:
        ways = [way for way in ways if not way.lam]
    # On images, a pack takes as long as its members would one by one.
    elif not every_way or algo == "model" or job.inputs.pair.layout.observation_kind == "image":
        ways = [job.decision.recommended.candidate()]
    contenders = [
        Contender(
            decision.name_of(algo, way),
            Rule.CALIBRATED if way.lam else Rule.TARGET_ONLY,
            replace(way, algo=algo),
        )
        for way in ways
    ]
    title = TITLES.get(algo, f"Training {algo.upper()}")
    record = rundir.for_learner(rundir.TRAINING, algo)
    return compare(job, title, contenders, job.spec.training_seeds, record=record)


def _keep(job: JobContext, row: ComparisonRow, contenders: int = 1) -> PolicyChoice:
    return confirm(job, row, row.seeds[0], contenders)


def _policy(job: JobContext, row: ComparisonRow) -> Policy:
    return stored_policy(job.run, rundir.policy_file(row.policy_name, row.seeds[0]))


def _joined(parts: list[Comparison]) -> Comparison:
    return Comparison(
        [contender for part in parts for contender in part.contenders],
        summaries.with_regrets([row for part in parts for row in part.rows]),
        sum((part.cost for part in parts), Cost()),
        [warning for part in parts for warning in part.warnings],
    )


def _explained(choice: PolicyChoice, reason: str) -> PolicyChoice:
    policy = choice.policy and choice.policy.model_copy(update={"reason": reason})
    return choice._replace(policy=policy)

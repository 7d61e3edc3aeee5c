"""The stages that train candidates side by side, and save one policy as the run's own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adaptlam.jobs.assess import attempt, best_within_limit
from adaptlam.jobs.context import JobContext
from adaptlam.jobs.policies import stored_policy
from adaptlam.jobs.scoring_plan import StageScoring
from adaptlam.jobs.trials import race_in_env, train_candidates
from adaptlam.prediction.decision import Decision
from adaptlam.runs import rundir
from adaptlam.runs.results import ChosenPolicy, ComparisonRow, Cost, Searched, best
from adaptlam.runs.trials import total_cost
from adaptlam.scoring import stats, summaries
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.settings.candidate import Contender, Rule
from adaptlam.training.policies.policy import actors_of, to_bytes


class Comparison(NamedTuple):
    contenders: Sequence[Contender]
    rows: tuple[ComparisonRow, ...]
    """One for each contender."""
    cost: Cost
    warnings: list[str]


class PolicyChoice(NamedTuple):
    policy: ChosenPolicy | None
    """None when several candidates were trained and nothing scored them."""
    cost: Cost = Cost()
    failure: str | None = None
    """What went wrong in checking the cost limit. A repeat of the job chooses again."""


def compare(
    job: JobContext,
    title: str,
    contenders: Sequence[Contender],
    seeds: tuple[int, ...],
    searched: Searched | None = None,
    record: str = rundir.TRAINING,
) -> Comparison:
    """Train and score the contenders, on the same seeds and episodes."""
    scoring = job.scoring.for_stage("comparison", seeds, job.models)
    candidates = [contender.candidate for contender in contenders]
    trials = train_candidates(job, title, record, scoring, candidates, seeds)
    trials = race_in_env(job, record, trials, scoring.race_episodes)
    predicting = job.predicted.cost if job.predicted else Cost()
    choosing = dict.fromkeys((Rule.PREDICTED, Rule.CALIBRATED, Rule.RECOMMENDED), predicting)
    if searched:
        choosing[Rule.SEARCHED] = searched.cost + (predicting if searched.warm_start else Cost())
    rows = summaries.comparison(trials, contenders, seeds, choosing)
    warnings = summaries.failures(trials, "In training")
    return Comparison(contenders, rows, total_cost(trials.rows), warnings)


def choose_policy(job: JobContext, comparison: Comparison) -> PolicyChoice:
    if job.spec.max_cost is None:
        return _choose_by_score(job, comparison)
    allowed = attempt(lambda: best_within_limit(job, comparison.rows))
    if isinstance(allowed, str):
        return _choose_by_score(job, comparison)._replace(failure=allowed)
    # Not trained again on the whole target, which would change its cost.
    return confirm(job, *allowed)


def _choose_by_score(job: JobContext, comparison: Comparison) -> PolicyChoice:
    if job.scoring.kind == "offline":
        return _retrain(job, comparison, _offline_choice(comparison, job.decision))
    if top := best(comparison.rows):
        return confirm(job, top, max(top.seed_scores, key=top.seed_scores.__getitem__))
    if len(comparison.rows) == 1:
        return confirm(job, comparison.rows[0], comparison.rows[0].seeds[0])
    return PolicyChoice(None)


def confirm(job: JobContext, row: ComparisonRow, seed: int, contenders: int = 1) -> PolicyChoice:
    """The best seed is scored again, so that the luck that made it best does not flatter it."""
    chosen, env = _save(job, row, seed, contenders), job.inputs.env
    if job.inputs.same_episodes and chosen.act == "greedy":
        return PolicyChoice(chosen.model_copy(update={"score": row.seed_scores[seed]}))
    if not env:
        return PolicyChoice(chosen)
    episodes = job.scoring.confirming_episodes
    actors = actors_of(stored_policy(job.run, rundir.POLICY))
    returns = rollouts(actors, env, episode_seeds(seed, Purpose.CONFIRM, episodes)[None])[0]
    score, interval = stats.estimate(returns[np.isfinite(returns)])
    found = {"score": score, "interval": interval, "episodes": episodes}
    return PolicyChoice(chosen.model_copy(update=found), Cost(target_episodes=episodes))


def _offline_choice(comparison: Comparison, decision: Decision) -> ComparisonRow:
    """Offline estimates overrule the prediction only where they put it clearly behind."""
    wanted, rows = decision.recommended.candidate().id, comparison.rows
    both = zip(comparison.contenders, rows, strict=True)
    advised = next((row for c, row in both if c.rule.is_advice and c.candidate.id == wanted), None)
    if advised and advised.seeds and not (advised.tied_with_best is False and decision.trusts_logs):
        return advised
    return best(rows) or advised or rows[0]


def _retrain(job: JobContext, comparison: Comparison, row: ComparisonRow) -> PolicyChoice:
    """Scoring held some of the target out, so the choice is trained once more on all of it."""
    title, whole = "Training on the whole target", StageScoring(job.inputs.pair)
    candidate, seed = comparison.contenders[comparison.rows.index(row)].candidate, job.spec.seed
    trials = train_candidates(job, title, rundir.FINAL, whole, [candidate], (seed,))
    return PolicyChoice(_save(job, row, seed), total_cost(trials.rows))


def _save(job: JobContext, row: ComparisonRow, seed: int, contenders: int = 1) -> ChosenPolicy:
    policy = stored_policy(job.run, rundir.policy_file(row.policy_name, seed))
    policy.contenders = contenders
    job.run.folder.write(rundir.POLICY, to_bytes(policy))
    return ChosenPolicy(
        candidate=row.name,
        lam=row.lam,
        method=row.method,
        shares=row.shares,
        seed=seed,
        act="drawn" if policy.drawn else "greedy",
        contenders=contenders,
    )

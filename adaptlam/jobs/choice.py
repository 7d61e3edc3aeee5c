"""The stage that chooses one policy from the comparison, and saves it as the run's own."""

from typing import NamedTuple

import numpy as np

from adaptlam.jobs.assessing import best_within_limit
from adaptlam.jobs.comparison import Comparison
from adaptlam.jobs.context import Context
from adaptlam.jobs.policies import stored_policy
from adaptlam.jobs.scoring_plan import StageScoring
from adaptlam.jobs.trials import train_candidates
from adaptlam.prediction.review import CONTRADICTED
from adaptlam.runs import rundir
from adaptlam.runs.results import ChosenPolicy, ComparisonRow, Cost, Prediction, best
from adaptlam.runs.trials import total_cost
from adaptlam.scoring import stats
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.training.policies.policy import actors_of, to_bytes


class Choice(NamedTuple):
    policy: ChosenPolicy | None
    """None when several candidates were trained and nothing scored them."""
    cost: Cost = Cost()


def choose_policy(job: Context, comparison: Comparison, predicted: Prediction | None) -> Choice:
    if job.spec.max_cost is not None and (allowed := best_within_limit(job, comparison)):
        # Not trained again on the whole target, which would change its cost.
        return _confirm(job, *allowed)
    if job.scoring.kind == "offline":
        # An offline scorer believes the logs, also where a disturbance may have misled them.
        rows = predicted.sources if predicted else ()
        return _recommend(job, comparison, all(row.verdict != CONTRADICTED for row in rows))
    if top := best(comparison.rows):
        return _confirm(job, top, max(top.seed_scores, key=top.seed_scores.__getitem__))
    if len(comparison.rows) == 1:
        return _confirm(job, comparison.rows[0], comparison.rows[0].seeds[0])
    return Choice(None)


def _confirm(job: Context, row: ComparisonRow, seed: int) -> Choice:
    """The best seed is scored again, so that the luck that made it best does not flatter it."""
    chosen, env = _save(job, row, seed), job.inputs.env
    if job.inputs.same_episodes:
        return Choice(chosen.model_copy(update={"score": row.seed_scores[seed]}))
    if not env:
        return Choice(chosen)
    episodes = job.scoring.confirming_episodes
    actors = actors_of(stored_policy(job.run, rundir.POLICY))
    returns = rollouts(actors, env, episode_seeds(seed, Purpose.CONFIRM, episodes)[None])[0]
    score, interval = stats.estimate(returns[np.isfinite(returns)])
    found = {"score": score, "interval": interval, "episodes": episodes}
    return Choice(chosen.model_copy(update=found), Cost(target_episodes=episodes))


def _recommend(job: Context, comparison: Comparison, may_overrule: bool) -> Choice:
    """Offline estimates overrule the prediction only where they put it clearly behind.

    Scoring held some of the target out, so the choice is trained once more on all of it.
    """
    advised = next((row for row in comparison.rows if row.name == comparison.recommended), None)
    if advised is None or not advised.seeds or (advised.tied_with_best is False and may_overrule):
        advised = best(comparison.rows) or advised or comparison.rows[0]
    title, whole = "Training on the whole target", StageScoring(job.inputs.pair)
    candidate, seed = comparison.candidates[advised.name], job.spec.seed
    trials = train_candidates(job, title, rundir.FINAL, whole, [candidate], (seed,))
    return Choice(_save(job, advised, seed), total_cost(trials.rows))


def _save(job: Context, row: ComparisonRow, seed: int) -> ChosenPolicy:
    policy = stored_policy(job.run, rundir.policy_file(row.policy_name, seed))
    job.run.folder.write(rundir.POLICY, to_bytes(policy))
    return ChosenPolicy(
        candidate=row.name, lam=row.lam, method=row.method, shares=row.shares, seed=seed
    )

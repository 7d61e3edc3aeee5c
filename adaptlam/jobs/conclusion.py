"""The end of a job: compare its candidates, choose a policy, and write the result."""

import numpy as np

from adaptlam.jobs import experience, tables
from adaptlam.jobs.policies import stored_policy
from adaptlam.jobs.stages import Stages
from adaptlam.report.page import write_report
from adaptlam.runs import results, rundir
from adaptlam.runs.results import Candidate, ChosenPolicy, Cost, Prediction, Result, Searched
from adaptlam.scoring import stats
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.training.policies.policy import actors_of, to_bytes
from tuners.strategy import Proposal


def conclude(
    stages: Stages,
    named: dict[str, Proposal],
    predicted: Prediction | None = None,
    searched: Searched | None = None,
    search_warnings: list[str] | None = None,
) -> Result:
    inputs, spec, judge = stages.inputs, stages.inputs.spec, stages.judge
    seeds = spec.fresh_seeds if searched else spec.training_seeds
    title = "Comparing on fresh seeds" if searched else "Training"
    history = stages.compare(title, list(named.values()), seeds)
    predicting, searching = (method.cost if method else Cost() for method in (predicted, searched))
    choosing = {
        "predicted": predicting,
        "calibrated": predicting,
        "searched": searching + predicting if spec.warm_start else searching,
    }
    comparison = tables.candidates(history, named, seeds, choosing)
    policy: ChosenPolicy | None
    if judge.kind == "offline":
        policy, closing = _recommend(stages, comparison, named)
    else:
        policy = _choose(stages, comparison)
        closing = Cost(target_episodes=policy.episodes if policy else 0)
    result = Result(
        format=rundir.FORMAT,
        command="tune" if searched else "train",
        algo=spec.algo,
        env=spec.env,
        target_transitions=len(inputs.pair.target),
        source_transitions=len(inputs.pair.source),
        scoring=judge.kind,
        episodes=max(row.episodes for row in comparison),
        same_episodes=inputs.same_episodes,
        predicted=predicted,
        searched=searched,
        comparison=comparison,
        policy=policy,
        total_cost=predicting + searching + tables.total_cost(history.rows) + closing,
        warnings=(
            *inputs.warnings,
            *(predicted.warnings if predicted else ()),
            *(search_warnings or ()),
            *tables.failures(history, "In training"),
        ),
    )
    # Before the result, whose presence makes a repeated command skip all this.
    job = inputs.manifest(result.command).digest()
    experience.record(job, inputs, result, stages.run, stages.progress)
    stages.run.write(rundir.RESULT, result)
    write_report(stages.run)
    return result


def _choose(stages: Stages, table: tuple[Candidate, ...]) -> ChosenPolicy | None:
    """The best seed of the best candidate, scored again so that luck does not flatter it."""
    if best := results.best(table):
        seed = max(best.seed_scores, key=best.seed_scores.__getitem__)
    elif len(table) == 1:
        best, seed = table[0], table[0].seeds[0]
    else:
        return None
    chosen, env = _keep(stages, best, seed), stages.inputs.env
    if stages.inputs.same_episodes:
        return chosen.model_copy(update={"score": best.seed_scores[seed]})
    if not env:
        return chosen
    episodes = stages.judge.confirming_episodes
    actors = actors_of(stored_policy(stages.run, rundir.POLICY))
    returns = rollouts(actors, env, episode_seeds(seed, Purpose.CONFIRM, episodes)[None])[0]
    score, interval = stats.estimate(returns[np.isfinite(returns)])
    return chosen.model_copy(update={"score": score, "interval": interval, "episodes": episodes})


def _recommend(
    stages: Stages, table: tuple[Candidate, ...], named: dict[str, Proposal]
) -> tuple[ChosenPolicy, Cost]:
    """Estimates overrule the prediction only where they put it clearly behind."""
    advised = next(row for row in table if row.name == "calibrated")
    if advised.tied_with_best is False or not advised.seeds:
        advised = results.best(table) or advised
    history = stages.retrain(named[advised.name])
    return _keep(stages, advised, stages.inputs.spec.seed), tables.total_cost(history.rows)


def _keep(stages: Stages, row: Candidate, seed: int) -> ChosenPolicy:
    policy = stored_policy(stages.run, rundir.policy_file(row.policy_name, seed))
    stages.run.folder.write(rundir.POLICY, to_bytes(policy))
    return ChosenPolicy(candidate=row.name, lam=row.lam, seed=seed)

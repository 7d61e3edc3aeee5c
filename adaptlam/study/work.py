"""The study's units of work, and what each leaves behind."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.envs.factory import EnvFactory
from adaptlam.errors import RunError
from adaptlam.jobs.objective import Training
from adaptlam.methods.sources import TrainingData
from adaptlam.prediction.predict import predict_lambda
from adaptlam.progress import Progress
from adaptlam.runs.results import Cost, Prediction
from adaptlam.scoring.rollouts import Rollouts
from adaptlam.settings.spec import Spec
from adaptlam.study.plan import Cell, Plan, Recipe, learns_encoder, run_key
from adaptlam.training.features import with_features
from tuners.history import Point


class Run(BaseModel):
    """One trained and scored policy."""

    score: float | None
    failure: str | None = None
    prediction: Prediction | None = None
    cost: Cost = Cost()


@dataclass(frozen=True)
class Task:
    """Runs that share their data and seed, by key. A λ of None is to be predicted."""

    cell: Cell
    spec: Spec
    target: Recipe
    source: Recipe
    lambdas: dict[str, float | None]
    env: EnvFactory


def runs_of(plan: Plan, cell: Cell, replicate: int) -> dict[str, float | None]:
    """The key of each of the plan's λ, then that of the prediction."""
    spec, recipes = plan.spec(cell, replicate), plan.recipes(cell, replicate)
    return {run_key(plan, spec, *recipes, lam): lam for lam in (*plan.lambdas, None)}


def tasks(plan: Plan, envs: dict[str, EnvFactory], done: Callable[[str], bool]) -> Iterator[Task]:
    """What is left to do, with identical work listed once."""
    listed: set[str] = set()
    for cell in plan.cells():
        for replicate in range(plan.replicates):
            runs = runs_of(plan, cell, replicate)
            left = {key: lam for key, lam in runs.items() if key not in listed and not done(key)}
            listed |= runs.keys()
            shared = plan.spec(cell, replicate), *plan.recipes(cell, replicate)
            packs = [left] if learns_encoder(shared[0]) else _packs(left)
            yield from (Task(cell, *shared, pack, envs[cell.env]) for pack in packs if pack)


def _packs(lambdas: dict[str, float | None]) -> list[dict[str, float | None]]:
    """Alone, λ = 0 and λ = 1 skip half of each batch."""
    packs = [{key: lam} for key, lam in lambdas.items() if lam in (0, 1, None)]
    packs.append({key: lam for key, lam in lambdas.items() if lam not in (0, 1, None)})
    return [pack for pack in packs if pack]


def batches(tasks: Sequence[Task]) -> list[list[Task]]:
    """What one worker does at a time: a task, or all those that would learn the same encoders."""
    found: dict[object, list[Task]] = {}
    for k, task in enumerate(tasks):
        same = task.target.key, task.source.key
        found.setdefault(same if learns_encoder(task.spec) else k, []).append(task)
    return list(found.values())


def perform(batch: list[Task], target: Transitions, source: Transitions) -> dict[str, Run]:
    data, runs = TrainingData(with_features(Pair(target, source), batch[0].spec)), dict[str, Run]()
    for task in batch:
        spec = task.spec
        scorer, threads = Rollouts(task.env, spec.episodes), math.ceil(spec.cpus_per_trial)
        training = Training(data, spec, (spec.seed,), scorer, threads=threads)
        for pack in _packs(task.lambdas):
            runs.update(zip(pack, _perform(training, list(pack.values())), strict=True))
    return runs


def _perform(training: Training, pack: list[float | None]) -> list[Run]:
    lambdas, size = [lam for lam in pack if lam is not None], training.candidates_per_pack
    if not lambdas:
        return [_predict_and_train(training)]
    parts = (lambdas[start : start + size] for start in range(0, len(lambdas), size))
    return [run for part in parts for run in _train(training, part)]


def _predict_and_train(training: Training) -> Run:
    try:
        prediction = predict_lambda(training.data.pair, training.settings, Progress())
    except RunError as error:
        return Run(score=None, failure=str(error))
    (run,) = _train(training, [prediction.lam])
    return run.model_copy(update={"prediction": prediction, "cost": run.cost + prediction.cost})


def _train(training: Training, lambdas: list[float]) -> list[Run]:
    objective = training([Point(lam) for lam in lambdas])
    rounds = [objective.advance() for _ in range(training.rounds)]
    runs = []
    for outcomes in zip(*rounds, strict=True):
        details = [outcome.details for outcome in outcomes if outcome.details]
        failure = next(iter(details[-1].diverged.values()), None)
        cost = sum((each.cost for each in details), Cost())
        runs.append(Run(score=outcomes[-1].score, failure=failure, cost=cost))
    return runs

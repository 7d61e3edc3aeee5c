"""Train what the comparison of tuners needs, and store the returns.

A pack's member equals its solo run, so one table of λ × seeds serves every search over a fixed λ.
Populations run for real on Ray, and their schedules are replayed on the table's seeds.
"""

import tempfile
from typing import Any

import numpy as np

from adaptlam.jobs import search
from adaptlam.jobs.inputs import Inputs
from adaptlam.jobs.objective import Training
from adaptlam.jobs.scoring_plan import ScoringPlan
from adaptlam.methods.sources import TrainingData
from adaptlam.runs.trials import point_of
from adaptlam.scoring import summaries
from adaptlam.scoring.rollouts import Rollouts
from adaptlam.settings.candidate import (
    ADAPTIVE,
    Candidate,
)
from adaptlam.settings.groups import PAPER_GRID
from adaptlam.settings.spec import Spec
from adaptlam.training.pack import Member, Pack
from experiments.benchmark import predictions, store
from experiments.benchmark.control import Control
from experiments.benchmark.family import Case
from tuners import cluster
from tuners.nodes import Resources
from tuners.strategy import evenly_spaced

FAMILIES = ("pendulum", "shop", "puck")
# Each replicate has a gap and a target size of its own, none of them in the other suites.
REPLICATES = ((0.05, 200), (0.2, 800), (0.5, 200), (0.7, 1200), (0.9, 600))
LAMBDAS = evenly_spaced(11)
SEEDS, SEARCH_SEEDS = 4, 3


def cases(family: Control, suite: str) -> list[Case]:
    return [Case(family.name, suite, *setting, k) for k, setting in enumerate(REPLICATES)]


def measure(family: Control, case: Case) -> dict[str, Any]:
    pair, spec = family.pair(case), family.spec(case)
    scorer, seeds = (
        Rollouts(family.env(), spec.episodes),
        tuple(spec.seed + k for k in range(SEEDS)),
    )
    scored = Training(TrainingData(pair), spec, seeds, scorer)
    checked = Training(TrainingData(pair), spec, seeds, scorer, checks=search.PRUNING_CHECKS)
    found = {
        "prediction": predictions.prediction(family, case),
        "table": _scores(checked, [Candidate(lam) for lam in LAMBDAS]),
        "adaptive": _scores(scored, [ADAPTIVE])[-1][0],
    }
    searching = spec.model_copy(update={"seed": spec.seed + SEEDS, "seeds": SEARCH_SEEDS})
    for tuner in ("pbt", "pb2"):
        winner = _evolve(scored, searching.model_copy(update={"tuner": tuner}))
        found[tuner] = {"schedule": winner.schedule, "returns": _scores(scored, [winner])[-1][0]}
    return found | {"offline": _offline(Inputs(searching, pair, (pair.source,)), scorer)}


def _scores(training: Training, candidates: list[Candidate]) -> list[list[list[float]]]:
    """By scoring, then by candidate, then by seed."""
    objective = training([point_of(candidate) for candidate in candidates])
    rounds = [[o.details.scores for o in objective.advance()] for _ in range(training.rounds)]
    return [[_short(s.value for s in own.values()) for own in each] for each in rounds if each[0]]


def _evolve(scored: Training, spec: Spec) -> Candidate:
    from tuners.population import Population
    from tuners.runner import Storage

    training = Training(
        *(scored.data, spec, spec.training_seeds, scored.scorer),
        checks=search.checks(spec),
        fixed_rounds=spec.generations,
    )
    population = Population(
        spec.tuner, search.SearchSpace(spec).initial_members(), spec.generations, spec.seed
    )
    with tempfile.TemporaryDirectory() as folder:
        history = population.evolve(training, Resources(), Storage(f"{folder}/checkpoints"))
    return summaries.searched(history, spec, spec.training_seeds)[0]


def _offline(inputs: Inputs, rollouts: Rollouts) -> dict[str, list[float]]:
    """The search's offline score of each λ of the grid, and those same policies' true returns."""
    spec = inputs.spec
    stage = ScoringPlan(inputs, "fitted-q", {}).for_stage("search", spec.training_seeds)
    members = [Member(lam, seed) for lam in PAPER_GRID for seed in spec.training_seeds]
    pack = Pack(stage.pair, members, spec)
    pack.train(spec.steps)
    found = {}
    for name, scorer in (("estimated", stage.scorer), ("true", rollouts)):
        scores = scorer.score(pack.actors(), members, [False] * len(members))
        values = np.array([score.value if score else np.nan for score in scores])
        found[name] = _short(np.nanmean(values.reshape(len(PAPER_GRID), -1), axis=1))
    return found


def _short(values: Any) -> list[float]:
    return [float(f"{value:.4g}") for value in values]


if __name__ == "__main__":
    with cluster.local(cpus=1):
        store.fill("trials", measure, __doc__, FAMILIES, ["tuners"], cases)

"""Run the predictor on every case. Delete its results to score a changed estimator."""

from typing import Any

from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.source import why_not_modelled
from adaptlam.prediction.history.past_jobs import features_of
from adaptlam.prediction.predict import predict_lambda
from adaptlam.progress import Progress
from experiments.benchmark import store
from experiments.benchmark.family import Case, Family
from experiments.candidates import SharedModels

# The pilots do not share a seed, and so their luck, with the policies that they are judged by.
SEED_OFFSET = 50


def prediction(family: Family, case: Case) -> dict[str, Any]:
    pair, spec = family.pair(case), family.spec(case)
    spec = spec.model_copy(update={"seed": spec.seed + SEED_OFFSET})
    models = None if why_not_modelled(pair.layout) else SharedModels(Plant(pair.layout), spec.seed)
    found = predict_lambda(pair, spec, Progress(), models=models)
    estimates = features_of(pair, spec, found).estimates
    assert estimates
    return {
        "estimates": [None if x is None else _short(x) for x in estimates.model_dump().values()],
        "interval": [round(end, 3) for end in found.interval],
        "choices": [round(choice.lam, 3) for choice in found.alternatives],
    }


def _short(value: float) -> float:
    return float(f"{value:.4g}")


if __name__ == "__main__":
    store.fill("predictions", prediction, __doc__)

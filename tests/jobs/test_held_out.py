"""What an offline job fits never sees the target's rows that score its policies."""

from dataclasses import replace

import numpy as np
import pytest

import adaptlam
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.predict import predict_with
from adaptlam.jobs.scoring_plan import plan_scoring
from adaptlam.jobs.tune import tune
from adaptlam.networks import attention
from adaptlam.progress import Progress
from adaptlam.scoring.fitted_q import FittedQ
from adaptlam.training import features
from tests import plant, samples

pytestmark = pytest.mark.slow

OPTIONS = samples.TINY | {"history": "none", "steps": 2, "seeds": 1, "score_by": "fitted-q"}


@pytest.fixture
def judging(monkeypatch):
    """For each stage, the rewards of the rows that score it. No two rows have the same."""
    found, build = [], FittedQ.build

    def watched(setup):
        found.append(set(setup.pair.target.rewards[setup.held_out]))
        return build(setup)

    monkeypatch.setattr(FittedQ, "build", watched)
    return found


@pytest.mark.parametrize("searches", [False, True])
def test_the_encoder(searches, judging, tmp_path, monkeypatch, brief):
    seen = set()

    def fit(pair, settings):
        seen.update(pair.target.rewards)
        return np.zeros(attention.weight_count(pair.layout.observation_shape), np.float32)

    monkeypatch.setattr(features, "fit", fit)
    target, source = (adaptlam.load(samples.arrays(60, seed, shape=(8, 8, 1))) for seed in (0, 1))
    options = OPTIONS | {"encoder": "learned"}
    if searches:
        options |= {"tuner": "grid", "grid": "0.5", "compare_seeds": 2}
        tune(prepare(target, source, options), tmp_path, Progress(), on_ray=False)
    else:
        adaptlam.train(target, source, lam="0,1", out=tmp_path, **options)
    assert len(judging) == 1 + searches
    assert seen == set(target.rewards).difference(*judging)


def test_the_prediction_gets_the_other_rows_in_as_many_folds_as_they_fill(judging):
    target = plant.logs(60, 0)
    plan = plan_scoring(prepare(target, plant.logs(200, 1), OPTIONS), {"comparison": 1})
    plan.for_stage("comparison", (0,))
    given = plan.for_prediction()
    assert set(given.pair.target.rewards) == set(target.rewards) - judging[0]
    assert (len(given.pair.target), given.spec.folds) == (40, 4)
    assert replace(plan, scorer_name=None).for_prediction() is plan.inputs


def test_the_prediction_and_the_decision_to_correct(judging, tmp_path, monkeypatch):
    seen = []

    def watched(inputs, *rest):
        seen.append(set(inputs.pair.target.rewards))
        return predict_with(inputs, *rest)

    monkeypatch.setattr("adaptlam.jobs.predict.predict_with", watched)
    target = plant.logs(60, 0)
    adaptlam.train(target, plant.logs(200, 1), out=tmp_path, **OPTIONS)
    assert seen == [set(target.rewards) - judging[0]]

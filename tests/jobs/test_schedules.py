import numpy as np
import pytest

import adaptlam
from adaptlam.jobs.objective import Training
from adaptlam.methods.sources import TrainingData
from adaptlam.runs.trials import point_of
from adaptlam.settings.candidate import Candidate
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Member, Pack
from adaptlam.training.policies.policy import to_bytes
from tests.prediction.test_predictor import bandit
from tests.samples import TINY, pair


def test_a_replay_changes_lambda_at_its_steps_even_inside_a_round():
    spec, replay = make_spec(TINY), Candidate(0.0, schedule=((0, 0.0), (7, 1.0), (15, 0.2)))
    training = Training(TrainingData(pair()), spec, (3,), None, keep=True)
    objective = training([point_of(replay)])
    (last,) = [objective.advance() for _ in range(training.rounds)][-1]

    by_hand = Pack(pair(), [Member(0, 3)], spec)
    for lam, steps in ((0, 7), (1, 8), (0.2, 5)):
        by_hand.set_lambdas([lam])
        by_hand.train(steps)
    assert last.payload[3] == to_bytes(by_hand.actors().policy(0, lam=0.45, seed=3))


@pytest.mark.parametrize(("gap", "rows", "end"), [(0, 200, 1), (2, 2000, 0)])
def test_adaptive_lambda_moves_smoothly_to_the_estimate(gap, rows, end, tmp_path):
    target, source = bandit(rows, 0, 10), bandit(20_000, gap, 1)
    result = adaptlam.train(target, source, lam="adaptive", method="plain", out=tmp_path, **TINY)
    (row,) = result.comparison
    lambdas = [lam for _, lam in row.schedule]
    assert (lambdas[0], lambdas[-1]) == (0.5, pytest.approx(end, abs=0.15))
    assert np.abs(np.diff(lambdas)).max() <= 0.25
    assert (result.total_cost.gradient_steps, result.predicted) == (20, None)
    assert adaptlam.load_policy(tmp_path).lam == row.lam

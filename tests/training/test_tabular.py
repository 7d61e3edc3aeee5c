import numpy as np
import pytest
from numpy.testing import assert_allclose

import adaptlam
from adaptlam import InputError
from adaptlam.data.pair import Pair
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Member
from adaptlam.training.tabular import TabularPack
from tests.mdps import GAMMA, MDP
from tests.samples import arrays, one_step, recorded

OPTIONS = {"algo": "tabular", "gamma": GAMMA}


def pack(pair, *lambdas):
    return TabularPack(pair, [Member(lam, 0) for lam in lambdas], make_spec(OPTIONS))


def test_it_solves_the_mdp_of_the_weighted_counts(tmp_path):
    rng = np.random.default_rng(0)
    world = MDP.random(rng, 5, 3)
    pair = Pair(world.dataset(rng, 40), world.shifted(rng, 0.7).dataset(rng, 900))
    weighted = np.zeros((5, 3, 5))
    for share, data in ((0.7, pair.target), (0.3, pair.source)):
        np.add.at(
            weighted, (data.observations, data.actions, data.next_observations), share / len(data)
        )
    exact = MDP(weighted / weighted.sum(axis=2, keepdims=True), world.rewards).optimal_q()

    first, resumed = pack(pair, 0.3, 1), pack(pair, 0.3, 1)
    first.train(3)
    first.save(tmp_path / "table")
    resumed.load(tmp_path / "table")
    resumed.train(10**4)
    assert_allclose(resumed.q[0], exact, rtol=1e-6)
    assert (resumed.actors().act(np.tile(np.arange(5), (2, 1)))[0] == exact.argmax(axis=1)).all()


def test_an_action_with_no_data_is_never_chosen():
    zeros = np.zeros(4, int)
    table = pack(
        Pair(one_step(zeros, zeros + 1, zeros), one_step(zeros, zeros, zeros + 5)), 0, 0.01
    )
    table.train(2)
    assert table.q[:, 0].tolist() == [[0, 0], [5, 0]]
    assert table.actors().act(np.zeros((2, 1), int)).tolist() == [[1], [0]]


@pytest.mark.slow
def test_predicted_lambda_follows_the_gap_and_the_target_size():
    def mean_lambda(gap, rows):
        found = []
        for seed in range(6):
            rng = np.random.default_rng(seed)
            world = MDP.random(rng, 30, 4)
            target, source = world.dataset(rng, rows), world.shifted(rng, gap).dataset(rng, 20_000)
            found.append(adaptlam.predict(target, source, pilot_steps=100, **OPTIONS).lam)
        return np.mean(found)

    same, near, far = (mean_lambda(gap, 1000) for gap in (0, 0.5, 1))
    assert same > 0.85
    assert same > near > far
    assert mean_lambda(0.5, 4000) < near


@pytest.mark.slow
def test_a_whole_job_on_frozen_lake(tmp_path):
    target, source = recorded("FrozenLake-v1", 200), recorded("FrozenLake-v1", 30_000, 1)
    options = {"algo": "tabular", "env": "FrozenLake-v1", "episodes": 200}
    result = adaptlam.train(target, source, lam="0,1", out=tmp_path, **options)
    # The best policy wins 74% of its episodes within the time limit.
    assert result.comparison[0].score < 0.6 < result.policy.score
    assert adaptlam.load_policy(tmp_path).act(4) == 0


def test_other_data_is_refused():
    with pytest.raises(InputError, match="tabular needs integer observations"):
        adaptlam.predict(arrays(), arrays(), algo="tabular")

import numpy as np
import pytest

import adaptlam
from adaptlam.data.pair import Pair
from adaptlam.prediction import shortfall
from adaptlam.prediction.table_model import Moves, TableModel
from adaptlam.settings.spec import make_spec
from experiments.benchmark.tables import GAMMA, MDP
from tests.samples import one_step

SETTINGS = make_spec({"algo": "tabular", "gamma": GAMMA})
RNG = np.random.default_rng(0)
MOVES, OTHER_MOVES = RNG.dirichlet(np.full(12, 0.15), (2, 12, 3))
REWARDS, POTENTIAL = np.repeat(RNG.uniform(size=(12, 1)), 3, axis=1), RNG.normal(size=12)
POLICIES = RNG.integers(3, size=(4, 12))
TARGET, SHAPED = MDP(MOVES, REWARDS), MDP(MOVES, 2 * REWARDS + 1, POTENTIAL)


def sampled(source, rows, seed=0):
    rng = np.random.default_rng(seed)
    return Pair(TARGET.sample(rows, rng), source.sample(10_000, rng))


def modelled(pair, policies, gamma=GAMMA):
    moves = (Moves(data, pair.layout) for data in (pair.target, pair.source))
    return TableModel(pair, *moves).returns(np.array(policies), gamma, 100)


def second(pair, formula=0.5):
    return shortfall.table_shortfall_lambda(pair, SETTINGS, 100, formula)


@pytest.mark.parametrize(
    ("source", "rows", "tolerance"),
    [(SHAPED, 100, 0.4), (MDP(OTHER_MOVES, -REWARDS), 10_000, 0.2)],
    ids=["few rows, shaped source", "many rows, unrelated source"],
)
def test_the_model_gives_the_target_s_exact_returns(source, rows, tolerance):
    exact = [TARGET.value(np.eye(3)[policy]) for policy in POLICIES]
    assert np.ptp(exact) > 0.8
    assert modelled(sampled(source, rows), POLICIES) == pytest.approx(exact, abs=tolerance)


@pytest.mark.parametrize("cost", [-1, -0.1])
def test_a_constant_reward_is_the_target_s_even_where_only_the_source_has_been(cost):
    rng = np.random.default_rng(0)
    target, source = (
        MDP(MOVES, np.full((12, 3), reward)).sample(rows, rng)
        for reward, rows in ((cost, 20), (3 * cost, 2000))
    )
    assert modelled(Pair(target, source), POLICIES) == pytest.approx(cost / (1 - GAMMA), rel=1e-3)


def test_nothing_is_earned_after_a_terminal_step():
    actions = np.arange(40) % 2
    target, source = (one_step(0 * actions, actions, 1.0 + scale * actions) for scale in (2, -5))
    assert modelled(Pair(target, source), [[0], [1]]) == pytest.approx([1, 3], abs=0.01)


def test_the_model_does_not_reward_following_the_target_s_noise():
    # Action 0 is worth 0.3 more everywhere, and the target's two rows of each often say otherwise.
    def noisy(repeats):
        states, actions = np.divmod(np.arange(200 * repeats) % 200, 2)
        noise = np.random.default_rng(repeats).normal(size=len(states))
        return one_step(states, actions, noise - 0.3 * actions)

    pair = Pair(noisy(2), noisy(200))
    lucky = pair.target.rewards.reshape(2, 100, 2).mean(axis=0).argmax(axis=1)
    right, misled = modelled(pair, [0 * lucky, lucky])
    assert right - misled == pytest.approx(0.3 * lucky.mean(), abs=0.08)


def test_a_shaped_source_is_kept_though_corollary_2_drops_it():
    pair = sampled(SHAPED, 200)
    found = adaptlam.predict(pair.target, pair.source, algo="tabular", gamma=GAMMA, history="none")
    assert found.lam < 0.1
    assert min(found.shortfall_lambda, found.calibrated.lam) > 0.8


def test_a_source_that_misleads_is_dropped_whatever_the_formula_says():
    assert second(sampled(MDP(OTHER_MOVES, REWARDS), 1000), formula=1) <= 0.2


def test_the_formula_stands_when_every_lambda_gives_one_policy():
    actions = np.arange(40) % 2
    target, source = (one_step(0 * actions, actions, scale * actions) for scale in (1.0, 3.0))
    assert second(Pair(target, source), formula=0.37) == 0.37


def test_datasets_that_share_no_state_still_get_a_lambda():
    actions = np.arange(40) % 2
    target, source = (one_step(0 * actions + state, actions, 1.0 * actions) for state in (0, 3))
    # Every λ under 1 learns the target's state, so the nearest to the formula's wins.
    assert second(Pair(target, source), formula=0.37) == 0.4


def test_a_table_too_large_gets_no_second_estimate():
    data = one_step(np.arange(40) * 250, np.arange(40), np.ones(40))
    assert second(Pair(data, data)) is None

"""The actor's own λ, and the weights of rows."""

from dataclasses import replace

import numpy as np
import pytest

from adaptlam.data.pair import Pair
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Member, Pack
from tests import samples
from tests.training.rig import same, weights

FOR_ACTOR = {"actor", "temperature", "size", "imitation"}


def pack_of(learner, members, pair=None, **options):
    spec = make_spec(samples.TINY | {"algo": learner.algo} | options)
    return Pack(pair or samples.pair(discrete=learner.discrete), members, spec)


def test_the_actor_s_losses_take_its_own_lambda(learner):
    # At λ = 0 only the actor needs the source's half of the batch.
    pack = pack_of(learner, [Member(0, 0, actor_lam=0.8)])
    each = pack.algorithm.losses(pack.batch())
    for name, found in pack.train(1).items():
        target, source = each[name][0].detach().view(2, 8).mean(dim=1).tolist()
        own = 0.2 * target + 0.8 * source if name in FOR_ACTOR else target
        assert found.tolist() == pytest.approx([own], rel=1e-4, abs=1e-6)


def test_an_actor_s_lambda_that_is_not_given_follows_lambda(learner):
    pack = pack_of(learner, [Member(0.5, 0), Member(0.5, 0, actor_lam=0.9)])
    pack.set_lambdas([0.9, 0.9])
    pack.train(5)
    same(weights(pack, 0), weights(pack, 1), 1e-6)


def test_the_critic_learns_from_a_source_that_the_actor_does_not_imitate():
    target, source = (
        samples.one_step(np.zeros(50), np.linspace(-0.1, 0.1, 50) + action, np.full(50, reward))
        for action, reward in ((-0.5, 1), (0.5, 3))
    )
    options = {"algo": "iql", "inverse_temperature": 0, "expectile": 0.5, "learning_rate": 1e-2}
    members = [Member(0.5, 0, actor_lam=x) for x in (0, None, 1)] + [Member(1, 0, actor_lam=0)]
    pack = Pack(Pair(target, source), members, make_spec(samples.TINY | options))
    pack.train(150)
    acted = pack.actors().act(np.zeros((4, 1, 1), np.float32))
    assert acted.ravel() == pytest.approx([-0.5, 0, 0.5, -0.5], abs=0.1)
    assert pack.values(target.frames[:1])[:3, 0] == pytest.approx([2] * 3, abs=0.2)


def test_a_row_s_weight_multiplies_its_td_loss_and_no_other(learner):
    pair = samples.pair(discrete=learner.discrete)
    # Each row's reward tells its weight, so the batch shows which rows were drawn.
    weighted = replace(pair.source, weights=np.abs(pair.source.rewards))
    members = [Member(0.3, 0, source=weighted), Member(0.3, 0)]
    pack = pack_of(learner, members, pair, scale_rewards=False)
    batch = pack.batch()
    each = {name: loss[0].detach() for name, loss in pack.algorithm.losses(batch).items()}
    for name, found in pack.train(1).items():
        target, source = each[name].view(2, 8)
        own = source * batch.rewards[0, 8:].abs() if name == "td" else source
        expected = [float(0.7 * target.mean() + 0.3 * half.mean()) for half in (own, source)]
        assert found.tolist() == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_the_critic_learns_the_weighted_mean_of_the_rewards():
    rewards = np.arange(100) % 2
    data = samples.one_step(np.zeros(100), np.zeros(100, int), rewards)
    source = replace(data, weights=np.where(rewards, 1.5, 0.5).astype(np.float32))
    spec = make_spec(samples.TINY | {"batch_size": 512, "cql_alpha": 0})
    pack = Pack(Pair(data, data), [Member(1, 0, source=source), Member(1, 0)], spec)
    pack.train(200)
    assert pack.values(data.frames[:1]).ravel() == pytest.approx([0.75, 0.5], abs=0.05)

"""Whole updates by hand: networks are set to constants, so each term can be written down."""

from math import e, log, pi

import numpy as np
import pytest
import torch
from torch import tensor

from adaptlam import InputError
from adaptlam.settings.spec import make_spec
from adaptlam.training.algorithms.base import Batch
from adaptlam.training.pack import Member, Pack
from tests.samples import Pair, one_step, pair
from tests.training.rig import Learner, same


def build(algo, discrete, outputs, **options):
    spec = make_spec({"algo": algo, "gamma": 0.5, "hidden": 4} | options)
    algorithm = Pack(pair(discrete=discrete), [Member(0.5, 0)], spec).algorithm
    with torch.no_grad():
        for name, values in outputs.items():
            last = getattr(algorithm, name).head.last
            last.weight.zero_()
            last.bias[:] = tensor(values)
    return algorithm


def two_samples(algorithm, action):
    """Both have reward 1, and the second is terminal."""
    seen, noise = torch.ones(1, 2, 3), torch.zeros(1, 2, algorithm.noise_size)
    return Batch(seen, tensor([[action] * 2]), torch.ones(1, 2), seen, tensor([[0.0, 1]]), noise)


def check(algorithm, action, expected):
    found = algorithm.losses(two_samples(algorithm, action))
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name][0].tolist() == pytest.approx(values, rel=1e-5), name


def test_discrete_cql():
    # The online network picks action 2, and the target values it at 4, not at its own best, 9.
    cql = build("cql", True, {"critic": [0, 0, log(2)], "target": [9.0, 0, 4]}, cql_alpha=3)
    check(cql, 0, {"td": [9, 1], "conservative": [3 * log(4)] * 2})


def test_continuous_cql():
    constants = {"critic_1": [1.0], "critic_2": [2.0], "target_1": [6.0], "target_2": [4.0]}
    cql = build("cql", False, constants | {"actor": [0.0] * 4}, cql_alpha=3)
    # With no noise the policy's density is 1/2π in two dimensions, and the uniform one is 1/4.
    log_prob, volume = -log(2 * pi), (2 * pi + 2 * pi + 4) / 3
    expected = {
        "td": [2**2 + 1**2, 0**2 + 1**2],
        "conservative": [3 * 2 * log(volume)] * 2,
        "actor": [0.1 * log_prob - 1] * 2,
        "temperature": [-log(0.1) * (log_prob - 2)] * 2,
    }
    check(cql, [0.5, 0.5], expected)


def test_a_stride_changes_only_the_rows_that_the_penalty_is_taken_on():
    learner = Learner("cql", False)
    every, some = (learner.pack((0.5, 0), (0.2, 1), cql_stride=stride) for stride in (1, 4))
    expected, found = (pack.algorithm.losses(every.batch()) for pack in (every, some))
    expected["conservative"] = expected["conservative"][:, np.repeat([0, 4, 8, 12], 4)]
    same(found, expected, 1e-5)


@pytest.mark.parametrize(
    ("discrete", "action", "actor", "log_prob"),
    [(True, 2, [0, 0, log(2)], log(0.5)), (False, [1.0, 0], [0.0, 0], -0.5 - log(2 * pi))],
)
def test_iql(discrete, action, actor, log_prob):
    constants = {"critic_1": [1.0], "critic_2": [2.0], "target_1": [7.0], "target_2": [6.0]}
    outputs = constants | {"state_value": [4.0], "actor": actor}
    iql = build("iql", discrete, outputs, expectile=0.7, inverse_temperature=0.5)
    check(iql, action, {"td": [5, 1], "value": [0.7 * 4] * 2, "actor": [-e * log_prob] * 2})


@pytest.mark.parametrize(("threshold", "best", "y"), [(0.3, 1, 3), (0.2, 2, 5), (1, 0, 2)])
def test_bcq(threshold, best, y):
    # The data makes the three actions 4/7, 2/7 and 1/7 likely.
    logits = [log(4), log(2), 0]
    outputs = {"critic": [1.0, 2, 3], "target": [2.0, 4, 8], "imitator": logits}
    bcq = build("bcq", True, outputs, bcq_threshold=threshold)
    imitation = -log(4 / 7) + 0.01 * (log(4) ** 2 + log(2) ** 2) / 3
    check(bcq, 0, {"td": [(y - 1) ** 2, 0], "imitation": [imitation] * 2})
    assert bcq.policy_net()(torch.ones(1, 1, 3)).argmax() == best


def test_td3bc():
    constants = {"critic_1": [-1.0], "critic_2": [2.0], "target_1": [6.0], "target_2": [4.0]}
    td3 = build("td3bc", False, constants | {"actor": [0.0, 0]}, td3bc_alpha=3)
    td3.log_size.data.fill_(log(2) / 10)
    expected = {
        "td": [4**2 + 1**2, 2**2 + 1**2],
        "actor": [(0.25 + 1) / 2 + 3 / 2] * 2,
        "size": [1 / 2 + log(2)] * 2,
    }
    check(td3, [0.5, 1.0], expected)


@pytest.mark.parametrize(
    ("algo", "moved"),
    [
        ("cql", {"td": "critic", "conservative": "critic", "actor": "actor", "temperature": "log"}),
        ("iql", {"td": "critic", "value": "state", "actor": "actor log"}),
        ("td3bc", {"td": "critic", "actor": "actor", "size": "log"}),
    ],
)
def test_each_loss_moves_only_its_own_networks(algo, moved):
    algorithm = build(algo, False, {})
    for name, networks in moved.items():
        algorithm.zero_grad()
        algorithm.losses(two_samples(algorithm, [0.5, 0.5]))[name].sum().backward()
        touched = {
            n for n, p in algorithm.named_parameters() if p.grad is not None and p.grad.any()
        }
        assert {n.replace(".", "_").split("_")[0] for n in touched} == set(networks.split())


@pytest.mark.parametrize(("algo", "discrete"), [("bcq", False), ("td3bc", True)])
def test_the_wrong_kind_of_action_is_refused_with_what_would_do(algo, discrete):
    with pytest.raises(InputError, match=f"{algo} does not take .* Use one of cql, iql, "):
        build(algo, discrete, {})


def test_iql_s_inverse_temperature_rises_over_its_warm_up():
    rising, full, half = (
        Learner("iql", False).pack((0.5, 0), **options)
        for options in ({"warm_up": 0.5}, {}, {"inverse_temperature": 5})
    )
    for steps, like in ((5, half), (6, full)):
        rising.train(steps)
        like.restore(rising.state())
        same(rising.train(1), like.train(1))


def test_otdf_s_term_by_hand():
    iql = build("iql", False, {"actor": [0.0, 0]}, behaviour_penalty=2, inverse_temperature=0)
    with torch.no_grad():
        # Every code is drawn about 1 with a spread of 1, and decodes to the action (0.6, 0).
        for net, outputs in (("encoder", [1.0] * 4 + [0] * 4), ("decoder", [log(2), 0])):
            getattr(iql.behaviour, net).last.weight.zero_()
            getattr(iql.behaviour, net).last.bias[:] = tensor(outputs)
    found = iql.losses(two_samples(iql, [0.0, 0]))
    density = log(10) - 0.6**2 / (2 * 0.1)
    assert found["actor"][0].tolist() == pytest.approx([log(2 * pi) - 2 * density] * 2, rel=1e-5)
    assert found["behaviour"][0].tolist() == pytest.approx([0.6**2 / 2 + 0.5 * 0.5] * 2)


def test_otdf_s_term_draws_the_actor_to_the_target_s_actions_alone():
    seen = np.random.default_rng(0).normal(size=(50, 1))
    data = Pair(*(one_step(seen, action + 0.05 * seen, 0 * seen[:, 0]) for action in (1, -1)))
    options = {"algo": "iql", "gamma": 0, "hidden": 8, "batch_size": 32, "learning_rate": 0.02}
    actions = []
    for weight in (0, 20):
        pack = Pack(data, [Member(0.8, 0)], make_spec(options | {"behaviour_penalty": weight}))
        pack.train(200)
        actions.append(pack.actors().act(np.zeros((1, 1, 1), np.float32)).item())
    assert actions[0] < -0.4 and actions[1] > 0.8

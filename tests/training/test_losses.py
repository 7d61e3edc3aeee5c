"""Each expected value is worked by hand."""

from math import e, log

import pytest
import torch
from torch import tensor
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from adaptlam.training.algorithms import losses


def close(actual, expected):
    assert actual.tolist() == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_backup_stops_at_a_terminal():
    close(losses.backup(tensor([1.0, 1]), tensor([0.0, 1]), tensor([10.0, 10]), 0.9), [10, 1])


def test_td_moves_only_q():
    q, y = tensor([1.0, 5], requires_grad=True), tensor([3.0, 4], requires_grad=True)
    loss = losses.td(q, y)
    loss.sum().backward()
    close(loss, [4, 1])
    close(q.grad, [-4, 2])
    assert y.grad is None


def test_conservative():
    # log(1 + 3) − 0 and log(1 + 3) − log 3.
    close(losses.conservative(tensor([[0, log(3)]] * 2), tensor([0, log(3)])), [1.386294, 0.287682])


def test_conservative_sampled():
    # The mean of 1/0.5 and 3/0.25 is 7.
    loss = losses.conservative_sampled(
        tensor([[0, log(3)]]), tensor([[0.5, 0.25]]).log(), tensor([1.0])
    )
    close(loss, [log(7) - 1])


def test_expectile():
    close(losses.expectile(tensor([3.0, -1]), tensor([1.0, 1]), 0.8), [0.8 * 4, 0.2 * 4])


def test_advantage_weights_multiply_and_are_capped():
    loss = losses.advantage_weighted(tensor([-2.0] * 4), tensor([0, 0.5, -0.5, 1000]), 2.0)
    close(loss, [2, 2 * e, 2 / e, 200])


def test_soft_actor():
    close(losses.soft_actor(tensor([3.0]), tensor([-2.0]), tensor(0.5)), [-4])


def test_temperature_rises_when_entropy_is_low():
    log_temperature = tensor(2.0, requires_grad=True)
    loss = losses.temperature(log_temperature, tensor([4.0]), target_entropy=-1)
    loss.backward()
    close(loss, [-6])
    assert log_temperature.grad == -3


def test_gaussian_log_prob():
    # −½·1² − log 2 and −½·0² − 0, each less ½·log 2π.
    value = losses.gaussian_log_prob(tensor([[3.0, 0]]), tensor([[1.0, 0]]), tensor([[log(2), 0]]))
    close(value, [-0.5 - 0.693147 - 1.837877])


def test_squashed_sample_agrees_with_torch_and_survives_saturation():
    mean, log_std, noise = torch.randn(3, 5, 2, generator=torch.Generator().manual_seed(0)).double()
    action, log_prob = losses.squashed_sample(mean, log_std / 2, noise)
    peer = TransformedDistribution(Normal(mean, (log_std / 2).exp()), TanhTransform())
    close(log_prob, peer.log_prob(action).sum(-1).tolist())
    assert losses.squashed_sample(tensor([50.0]), tensor([0.0]), tensor([0.0]))[1].isfinite()

"""Losses and their ingredients, as pure functions with one result per sample.

`[...]` stands for any leading axes; a pack passes `[K, B]`.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

MAX_ADVANTAGE_WEIGHT = 100.0
LOG_STD_RANGE = (-5.0, 2.0)
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def backup(rewards: Tensor, terminated: Tensor, next_values: Tensor, gamma: float) -> Tensor:
    """y = r + γ(1 − terminated)·V(s'), all `[...]`. A time-out still bootstraps."""
    return rewards + gamma * (1 - terminated) * next_values


def td(q: Tensor, y: Tensor) -> Tensor:
    """(Q(s, a) − y)², all `[...]`, with no gradient through y."""
    return (q - y.detach()).square()


def conservative(proposed: Tensor, q: Tensor) -> Tensor:
    """CQL's penalty log Σ_a' exp(proposed_a') − Q(s, a); `proposed` is `[..., n]`, `q` `[...]`.

    For discrete actions `proposed` is Q at every action.
    """
    return proposed.logsumexp(dim=-1) - q


def conservative_sampled(sampled_q: Tensor, log_density: Tensor, q: Tensor) -> Tensor:
    """log ∫ exp Q(s, a') da' − Q(s, a), by importance sampling from n actions `[..., n]`."""
    return conservative(sampled_q - log_density.detach() - math.log(sampled_q.shape[-1]), q)


def expectile(q: Tensor, value: Tensor, tau: float) -> Tensor:
    """|τ − 1(u < 0)|·u² with u = Q(s, a) − V(s), all `[...]`, with no gradient through Q."""
    error = q.detach() - value
    return torch.where(error < 0, 1 - tau, tau) * error.square()


def advantage_weighted(log_prob: Tensor, advantage: Tensor, inverse_temperature: float) -> Tensor:
    """−min(exp(inverse_temperature·A), 100)·log π(a|s), all `[...]`."""
    weight = (inverse_temperature * advantage.detach()).exp().clamp(max=MAX_ADVANTAGE_WEIGHT)
    return -weight * log_prob


def soft_actor(q: Tensor, log_prob: Tensor, temperature: Tensor) -> Tensor:
    """T·log π(a|s) − Q(s, a) at an action drawn from π, all `[...]`."""
    return temperature.detach() * log_prob - q


def temperature(log_temperature: Tensor, log_prob: Tensor, target_entropy: float) -> Tensor:
    """−log T·(log π(a|s) + H), which raises T while the entropy is below H."""
    return -log_temperature * (log_prob.detach() + target_entropy)


def mean_size(log_size: Tensor, q: Tensor) -> Tensor:
    """|Q|/s + log s, whose mean is least at s = mean |Q|; `[...]`, with no gradient through Q."""
    return q.detach().abs() * (-log_size).exp() + log_size


def gaussian_log_prob(x: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """The log density `[...]` of a diagonal Gaussian at `x` `[..., A]`."""
    return _normal_log_prob((x - mean) * (-log_std).exp(), log_std)


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """a = tanh(mean + std·noise) `[..., A]` and its log density `[...]`."""
    raw = mean + log_std.exp() * noise
    # log(1 − tanh²), in a form that stays finite where tanh rounds to ±1.
    log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
    return raw.tanh(), _normal_log_prob(noise, log_std) - log_slope.sum(dim=-1)


def _normal_log_prob(standardised: Tensor, log_std: Tensor) -> Tensor:
    return (-0.5 * standardised.square() - log_std - _HALF_LOG_2PI).sum(dim=-1)

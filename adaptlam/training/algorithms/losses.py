"""Losses and their ingredients, as pure functions with one result per sample.

`[...]` stands for any leading axes; a pack passes `[K, B]`. Every loss returns `[...]`.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

MAX_ADVANTAGE_WEIGHT = 100.0
LOG_STD_RANGE = (-5.0, 2.0)
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def backup(rewards: Tensor, terminated: Tensor, next_values: Tensor, gamma: float) -> Tensor:
    """The Bellman backup y = r + γ(1 − terminated)·V(s').

    Args:
        rewards: r `[...]`.
        terminated: 1 where the task ended, else 0 `[...]`. A time-out still bootstraps.
        next_values: V(s') `[...]`.
        gamma: The discount factor γ.

    Returns:
        y `[...]`.
    """
    return rewards + gamma * (1 - terminated) * next_values


def td(q: Tensor, y: Tensor) -> Tensor:
    """The squared TD error (Q(s, a) − y)².

    Args:
        q: Q at the data's action `[...]`.
        y: The backup `[...]`, which gets no gradient.
    """
    return (q - y.detach()).square()


def conservative(proposed: Tensor, q: Tensor) -> Tensor:
    """CQL's penalty log Σ_a' exp(proposed_a') − Q(s, a).

    Args:
        proposed: Values of n actions `[..., n]`. For discrete actions, Q at every action.
        q: Q at the data's action `[...]`.
    """
    return proposed.logsumexp(dim=-1) - q


def conservative_sampled(sampled_q: Tensor, log_density: Tensor, q: Tensor) -> Tensor:
    """CQL's penalty log ∫ exp Q(s, a') da' − Q(s, a), by importance sampling.

    Args:
        sampled_q: Q at n sampled actions `[..., n]`.
        log_density: Of each sample under its proposal `[..., n]`. It gets no gradient.
        q: Q at the data's action `[...]`.
    """
    return conservative(sampled_q - log_density.detach() - math.log(sampled_q.shape[-1]), q)


def expectile(q: Tensor, value: Tensor, tau: float) -> Tensor:
    """IQL's value loss |τ − 1(u < 0)|·u², with u = Q(s, a) − V(s).

    Args:
        q: Q at the data's action `[...]`, which gets no gradient.
        value: V(s) `[...]`.
        tau: The expectile τ. Above ½, V leans toward the better actions.
    """
    error = q.detach() - value
    return torch.full_like(error, tau).masked_fill_(error < 0, 1 - tau) * error.square()


def advantage_weighted(
    log_prob: Tensor, advantage: Tensor, inverse_temperature: Tensor | float
) -> Tensor:
    """IQL's actor loss −min(exp(inverse_temperature·A), 100)·log π(a|s).

    Args:
        log_prob: log π of the data's action `[...]`.
        advantage: A = Q(s, a) − V(s) `[...]`, which gets no gradient.
        inverse_temperature: At 0 the actor imitates the data, and higher it follows A more.
    """
    weight = (inverse_temperature * advantage.detach()).exp().clamp(max=MAX_ADVANTAGE_WEIGHT)
    return -weight * log_prob


def soft_actor(q: Tensor, log_prob: Tensor, temperature: Tensor) -> Tensor:
    """Soft actor-critic's actor loss T·log π(a|s) − Q(s, a).

    Args:
        q: Q at an action drawn from π `[...]`.
        log_prob: log π of that action `[...]`.
        temperature: T, broadcast against `[...]`. It gets no gradient.
    """
    return temperature.detach() * log_prob - q


def temperature(log_temperature: Tensor, log_prob: Tensor, target_entropy: float) -> Tensor:
    """The temperature's loss −log T·(log π(a|s) + H), which raises T while entropy is below H.

    Args:
        log_temperature: log T, broadcast against `[...]`.
        log_prob: log π of an action drawn from π `[...]`, which gets no gradient.
        target_entropy: H.
    """
    return -log_temperature * (log_prob.detach() + target_entropy)


def mean_size(log_size: Tensor, q: Tensor) -> Tensor:
    """|Q|/s + log s, whose mean is least at s = mean |Q|. TD3+BC scales its actor loss by s.

    Args:
        log_size: log s, broadcast against `[...]`.
        q: Q at the actor's action `[...]`, which gets no gradient.
    """
    return q.detach().abs() * (-log_size).exp() + log_size


def gaussian_log_prob(x: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """The log density of a diagonal Gaussian.

    Args:
        x: Where to take it `[..., A]`.
        mean: `[..., A]`.
        log_std: Broadcast against `[..., A]`.

    Returns:
        The log density `[...]`.
    """
    return _normal_log_prob((x - mean) * (-log_std).exp(), log_std)


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """A draw a = tanh(mean + std·noise), through which gradients pass.

    Args:
        mean, log_std: Of the Gaussian before the tanh, broadcast against `[..., A]`.
        noise: Standard normal draws `[..., A]`.

    Returns:
        a `[..., A]`, and its log density `[...]`.
    """
    raw = mean + log_std.exp() * noise
    # log(1 − tanh²), in a form that stays finite where tanh rounds to ±1.
    log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
    return raw.tanh(), _normal_log_prob(noise, log_std) - log_slope.sum(dim=-1)


def _normal_log_prob(standardised: Tensor, log_std: Tensor) -> Tensor:
    return (-0.5 * standardised.square() - log_std - _HALF_LOG_2PI).sum(dim=-1)

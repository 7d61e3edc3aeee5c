"""The target's reward: the source's function of the step, refitted as far as the logs call for.

A sensor that is off its zero moves the reward's peak, as does another set point. So the source's
function is first read at offset observations, which keeps its shape where the logs do not go. What
is still left is learnt by a tiny ReLU network, which can follow a corner such as that of |error|.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from adaptlam.dynamics.network import minimise
from adaptlam.dynamics.sizes import inverse, spread
from adaptlam.dynamics.source import SourceModel

# In a source with little noise, the reward fits a step's arrival and its departure alike. Only the
# first follows a moved step, so the second must be this many times better.
DEPARTURE_PENALTY = 2
# The source's model of the reward is taken to be off by this share of its spread. A smaller error
# in the logs is not worth mending.
MODEL_ERROR = 0.05
# A refit is kept if it cuts the held-out error to this share.
CLEARLY_LESS = 0.85
# A miss in the logs is the source model's own up to this many times what it misses the source by.
MAX_OWN_ERRORS = 1.75
# The usual offset, in a column's standard deviations, and how many logged rows count as one.
USUAL_OFFSET, ROWS_PER_ONE, OFFSET_ROUNDS = 0.3, 8, 6
WIDTH, STEPS, LEARNING_RATE, WEIGHT_PENALTY = 16, 400, 0.04, 0.015
MAX_REFIT_ROWS = 1000


class Logged(NamedTuple):
    """N steps of the target."""

    inputs: Tensor
    after: Tensor
    rewards: Tensor
    held_out: Tensor
    """The member that is not fitted on each."""

    def take(self, rows: Tensor | slice) -> "Logged":
        return Logged._make(part[rows] for part in self)


class Remainder(NamedTuple):
    """M networks of one hidden layer, from a step's inputs and next observation to a reward."""

    centre: Tensor
    per_unit: Tensor
    first: Tensor
    """`[M, I + D + 1, WIDTH]`, with the bias last."""
    last: Tensor
    """`[M, WIDTH + 1, 1]`, likewise."""
    limits: Tensor
    """The least and the most that they give in the logs. A policy would seek out any more."""

    def __call__(self, inputs: Tensor, after: Tensor) -> Tensor:
        """`[M, N]`"""
        x = (torch.cat([inputs, after], dim=1) - self.centre) * self.per_unit
        return _remainder(x.float(), self.first, self.last).double().clamp(*self.limits)


@dataclass(frozen=True, eq=False)
class Reward:
    """`level + gain * (the source's reward at offset observations) + remainder`, for M members."""

    source: SourceModel
    on_arrival: bool
    """As in `SourceModel.reward`."""
    offsets: Tensor
    """`[M, D]`: what the source's sensors read, less what the target's do in the same state."""
    gain: Tensor
    level: Tensor
    remainder: Remainder | None = None
    differs: bool = False
    """It is another function than the source's. If not, a refit only mends the source's model."""
    shift: float = 0
    """What the target pays on top of the source's function, where that is all that differs."""

    @classmethod
    def fit(cls, source: SourceModel, logged: Logged, count: int) -> "Reward":
        """For `count` members."""
        logged = logged.take(slice(None, None, -(-len(logged.rewards) // MAX_REFIT_ROWS)))
        arrival, departure = (
            logged.rewards - source.reward(x, logged.inputs, logged.after) for x in (True, False)
        )
        # An offset counts for little, as it may be a true difference in reward.
        scores = [misses.var() + 0.1 * misses.mean().square() for misses in (arrival, departure)]
        on_arrival = bool(scores[0] <= DEPARTURE_PENALTY * scores[1])
        misses, zeros = arrival if on_arrival else departure, arrival.new_zeros(count)
        level, own = float(misses.median()), MAX_OWN_ERRORS * source.reward_error
        shift = level if abs(level) > 2 * max(own, _model_error(source)) else 0
        offsets = arrival.new_zeros(count, source.size)
        given = cls(source, on_arrival, offsets, zeros + 1, zeros + shift, shift=shift)
        refitted, varying = _refitted(given, logged), (misses - level).abs()
        differs = varying.median() > own and varying.mean() > _model_error(source)
        return replace(refitted, differs=bool(differs) and refitted is not given)

    def __call__(self, inputs: Tensor, after: Tensor, members: Tensor | int) -> Tensor:
        """`[N]`, by one member or by one `[N]` for each step."""
        given = _offset_reward(self.source, self.on_arrival, inputs, after, self.offsets[members])
        found = self.level[members] + self.gain[members] * given
        if self.remainder is None:
            return found
        return found + self.remainder(inputs, after)[members, torch.arange(len(inputs))]


def _model_error(source: SourceModel) -> float:
    return MODEL_ERROR * float(source.forward(source.sample)[:, 0].std())


def _refitted(best: Reward, logged: Logged) -> Reward:
    """With offsets and then a remainder, each only if it clearly lowers the held-out error."""
    (inputs, after, rewards, held_out), members = logged, range(len(best.gain))

    def error(reward: Reward) -> float:
        """Not squared, or one penalty for a trip would decide everything."""
        return float((rewards - reward(inputs, after, held_out)).abs().mean())

    if error(best) <= (negligible := MODEL_ERROR * rewards.std()):
        return best
    fits = [_fit_offsets(best.source, best.on_arrival, logged.take(held_out != k)) for k in members]
    offsets, gain, level = map(torch.stack, zip(*fits, strict=True))
    shifted = replace(best, offsets=offsets, gain=gain, level=level)
    if error(shifted) < CLEARLY_LESS * error(best):
        best = shifted
    if error(best) <= negligible:
        return best
    left = torch.stack([rewards - best(inputs, after, k) for k in members])
    learnt = replace(best, remainder=_fit_remainder(logged, left))
    return learnt if error(learnt) < CLEARLY_LESS * error(best) else best


def _offset_reward(
    source: SourceModel, on_arrival: bool, inputs: Tensor, after: Tensor, offsets: Tensor
) -> Tensor:
    before = inputs[:, : source.size] + offsets
    return source.reward(
        on_arrival, torch.cat([before, inputs[:, source.size :]], dim=1), after + offsets
    )


def _fit_offsets(source: SourceModel, on_arrival: bool, logged: Logged) -> tuple[Tensor, ...]:
    """The offsets, gain and level, by Gauss-Newton steps."""
    inputs, after, rewards, _ = logged
    usual = USUAL_OFFSET * torch.tensor(source.forward.scale[: source.size])
    centred = rewards - rewards.mean()
    floor = 1e-3 * centred.var() + 1e-300
    # Rewards that vary no more than the source's model errs say nothing of the gain, which stays 1.
    prior = len(rewards) * (2 * _model_error(source)) ** 2 + 1e-300

    def fit(steps: Tensor) -> tuple[Tensor, ...]:
        given = _offset_reward(source, on_arrival, inputs, after, steps * usual)
        own = given - given.mean()
        gain = ((own @ centred + prior) / (own @ own + prior)).clamp(min=0)
        left = centred - gain * own
        loss = (left.var() + floor).log() + ROWS_PER_ONE * (steps @ steps) / len(left)
        return loss, steps, gain, rewards.mean() - gain * given.mean(), left

    _, steps, gain, level, left = best = fit(torch.zeros_like(usual))
    for _ in range(OFFSET_ROUNDS):
        with torch.enable_grad():
            each = (steps * usual).repeat(len(rewards), 1).requires_grad_()
            total = _offset_reward(source, on_arrival, inputs, after, each).sum()
            slopes = gain * usual * torch.autograd.grad(total, each)[0]
        slopes, noise = slopes - slopes.mean(dim=0), ROWS_PER_ONE * (left.var() + floor)
        system = slopes.T @ slopes / noise + torch.eye(source.size, dtype=usual.dtype)
        move = torch.linalg.solve(system, left @ slopes / noise - steps)
        options = best, fit(steps + 0.3 * move), fit(steps + move)
        _, steps, gain, level, left = best = min(options, key=lambda option: float(option[0]))
    return steps * usual, gain, level


def _remainder(x: Tensor, first: Tensor, last: Tensor) -> Tensor:
    hidden = (x @ first[:, :-1] + first[:, -1:]).relu()
    return torch.baddbmm(last[:, -1:], hidden, last[:, :-1])[:, :, 0]


def _fit_remainder(logged: Logged, left: Tensor) -> Remainder:
    """To `left` `[M, N]`."""
    seen = torch.cat([logged.inputs, logged.after], dim=1)
    centre, per_unit = seen.mean(dim=0), torch.tensor(inverse(spread(seen.numpy())))
    fitted = (logged.held_out != torch.arange(len(left))[:, None]).double()
    size, shares = float(logged.rewards.std()) or 1.0, fitted / fitted.sum(dim=1, keepdim=True)
    mean = (shares * left).sum(dim=1, keepdim=True)
    x, y, shares = (
        part.float() for part in ((seen - centre) * per_unit, (left - mean) / size, shares)
    )
    rng, count = np.random.default_rng(0x41E), x.shape[1] + 1
    first = torch.tensor(rng.normal(0, 0.5 / np.sqrt(count), (len(y), count, WIDTH))).float()
    last = torch.tensor(rng.normal(0, 0.1, (len(y), WIDTH + 1, 1))).float()

    def loss(_: int) -> Tensor:
        # The root of the squared error, so that the penalty suits any level of noise.
        errors = ((shares * (_remainder(x, first, last) - y).square()).sum(dim=1) + 1e-6).sqrt()
        squares = first[:, :-1].square().sum(dim=2)
        # An input's weights are also penalised by their length, which takes whole inputs out.
        penalty = (squares / 2 + (squares + 1e-6).sqrt()).sum() + last[:, :-1].square().sum() / 2
        return errors.sum() + WEIGHT_PENALTY * penalty

    minimise([first, last], loss, STEPS, LEARNING_RATE)
    last *= size
    last[:, -1] += mean.float()
    limits = torch.stack([*_remainder(x, first, last)[0].aminmax()]).double()
    return Remainder(centre, per_unit, first, last, limits)

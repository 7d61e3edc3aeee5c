"""The gradient of a pack's policies' return, through rollouts in a model of the plant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from adaptlam.dynamics.model import State, Trajectories
from adaptlam.dynamics.rehearsal import Rehearsal
from adaptlam.networks.nets import MOVE_UNIT, Incremental
from adaptlam.training.policies.policy import Actors

EPISODES = 64
# Prices, in spreads of the logged reward: of a squared move of `MOVE_UNIT`, of asking for that much
# beyond a limit, and of a squared spread beyond the safe range.
MOVE_PRICE, WINDUP_PRICE, RANGE_PRICE = 0.01, 0.01, 10.0
# One rollout that has gone unstable would drown the others, so none may pull more than this many
# times the median one.
MAX_PULL = 3.0
PERTURB = 1.0


class Draw(NamedTuple):
    """E episodes for each of K members."""

    state: State
    shares: Tensor
    """`[K, E]`: each one's weight in its member's loss."""
    in_source: Tensor
    """`[K, E]`: whether it runs in the source's own model, and not in a corrected one."""


class Gradient(NamedTuple):
    loss: Tensor
    """Its gradient in the policies' weights is that of the members' losses."""
    reward: Tensor
    """`[K]`, for a step."""
    cost: Tensor


def draw(
    rehearsal: Rehearsal,
    lambdas: Sequence[float],
    members: Sequence[np.ndarray],
    generators: Sequence[np.random.Generator],
) -> Draw:
    """Each policy has its λ, the model's members that it may use, and its random numbers."""
    model, rows, chosen, added, shares, in_source = rehearsal.model, [], [], [], [], []
    for lam, usable, rng in zip(lambdas, members, generators, strict=True):
        kinds = [rng.choice(starts, EPISODES) for starts in rehearsal.starts]
        rows.append(np.choose(np.arange(EPISODES) % len(kinds), kinds))
        added.append(PERTURB * rehearsal.perturbations.draw(EPISODES // 2, rng))
        chosen.append(np.resize(rng.permutation(usable), EPISODES) if len(usable) else np.zeros(EPISODES, int))
        count = int(np.clip(round(lam * EPISODES), lam > 0, EPISODES - (lam < 1)))
        in_source.append(np.arange(EPISODES) < count)
        shares.append(np.where(in_source[-1], lam / max(count, 1), (1 - lam) / max(EPISODES - count, 1)))
    device = model.weights.device
    state = model.reset(np.concatenate(rows), np.concatenate(chosen), torch.cat(added).to(device))
    flags, weights = (torch.tensor(np.stack(x), device=device) for x in (in_source, shares))
    return Draw(as_given(state, flags.flatten()), weights, flags)


def as_given(state: State, marked: Tensor) -> State:
    """With the `marked` episodes `[N]` in the source's own model, which has no difference."""
    return state._replace(weights=state.weights * ~marked[:, None, None])


def played(
    actors: Actors, rehearsal: Rehearsal, state: State, steps: int, nudges: Tensor | None = None
) -> tuple[Trajectories[Tensor], Tensor]:
    """The paths, and the policies' signals `[H, K, E, S]`. `nudges` are added to their moves."""
    net, scaler, seen = actors.net, actors.scaler, []
    assert isinstance(net, Incremental)
    each = None if nudges is None else iter(nudges.unbind())

    def act(now: State) -> Tensor:
        raw = torch.cat([now.observations, now.past], dim=1).float()
        seen.append(signals := scaler.observations(raw.view(len(actors), -1, raw.shape[1])))
        moves = net.moves(signals) if each is None else net.moves(signals) + next(each)
        return scaler.raw_actions(net.limited(signals, moves)).flatten(0, 1).nan_to_num()

    return rehearsal.model.roll_out(act, state, steps), torch.stack(seen).detach()


def gradient(actors: Actors, rehearsal: Rehearsal, drawn: Draw, cost_prices: Tensor | None) -> Gradient:
    """Backpropagates to the moves alone, and from those to the weights in one batch.

    That saves the weights' products at every step, and lets each episode's pull be limited.
    """
    net, shares, steps = actors.net, drawn.shares, rehearsal.steps
    assert isinstance(net, Incremental)
    nudges = torch.zeros(steps, *shares.shape, net.outputs, device=shares.device).requires_grad_()
    net.requires_grad_(False)
    paths, seen = played(actors, rehearsal, drawn.state, steps, nudges)
    net.requires_grad_(True)

    def by_member(values: Tensor) -> Tensor:
        """From `[H, N]` to `[K, E]`, for a step."""
        return (values * paths.alive).mean(dim=0).view_as(shares)

    after, (low, high) = paths.observations[1:], rehearsal.safe
    outside = ((after - after.clamp(low, high)) * rehearsal.per_unit).square().sum(dim=2)
    actions = paths.actions.unflatten(1, shares.shape) / actors.scaler.action_radius
    moved = torch.nn.functional.pad((actions.diff(dim=0) / MOVE_UNIT).square().sum(dim=3), (0, 0, 0, 0, 1, 0))
    earned = by_member(paths.rewards - rehearsal.reward_floor) / rehearsal.reward_spread
    prices = RANGE_PRICE * outside + MOVE_PRICE * moved.flatten(1)
    losses, costs = (prices * paths.alive.detach()).mean(dim=0).view_as(shares) - earned, 0 * earned
    if cost_prices is not None:
        costs = by_member(rehearsal.costs(paths))
        losses = losses + cost_prices[:, None] * costs
    (pulls,) = torch.autograd.grad(losses.sum(), nudges)
    sizes = (pulls := pulls.nan_to_num(0, 0, 0)).norm(dim=(0, 3))
    most = MAX_PULL * sizes.median(dim=1, keepdim=True).values
    pulls = pulls * (shares * (most / sizes.clamp(min=1e-30)).clamp(max=1))[..., None].float()

    seen, pulls = (x.transpose(0, 1).flatten(1, 2) for x in (seen, pulls))
    moves = net.moves(seen)
    # A move that a limit has cut off has no pull, so it would never come back.
    windup = (moves - net.achieved(seen, moves.detach())) / MOVE_UNIT
    loss = (pulls * moves).sum() + WINDUP_PRICE * windup.square().sum(dim=2).mean(dim=1).sum()
    reward, cost = ((x.detach() * shares).sum(dim=1) for x in (by_member(paths.rewards), costs))
    return Gradient(loss, reward, cost)

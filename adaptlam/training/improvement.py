"""The gradient of a pack's policies' return, through rollouts in a model of the plant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from adaptlam.dynamics.model import State, Trajectories
from adaptlam.dynamics.rehearsal import Rehearsal
from adaptlam.networks import signals
from adaptlam.networks.nets import MOVE_UNIT, WHOLE_RANGE, Incremental
from adaptlam.training.policies.policy import Actors

EPISODES, WHOLE_EPISODES = 64, 8
# A rollout's last quarter stands for the rest of the episode too, and so counts this many times.
# Otherwise a policy gains by what it leaves undone, as on a plant with an inverse response.
LATE_WEIGHT = 5.0
# Prices, in spreads of the logged reward: of a squared move of `MOVE_UNIT`, of asking for that much
# beyond a limit, and of a squared spread beyond the safe range or a logged range beyond the tried.
MOVE_PRICE, WINDUP_PRICE, RANGE_PRICE = 0.01, 0.01, 10.0
# A rollout that has gone unstable would drown the others, so none may pull more than this many
# times as hard as the median one.
MAX_PULL = 3.0


class Draw(NamedTuple):
    """E episodes for each of K members."""

    state: State
    shares: Tensor
    """`[K, E]`: each one's weight in its member's loss."""


class Gradient(NamedTuple):
    loss: Tensor
    """Its gradient in the policies' weights is that of the members' losses."""
    reward: Tensor
    """`[K]`, for a step."""
    cost: Tensor


class Means(NamedTuple):
    """For a step. After a trip, a step earns the floor."""

    rewards: Tensor
    costs: Tensor


def draw(
    rehearsal: Rehearsal,
    lambdas: Sequence[float],
    usable: np.ndarray,
    generators: Sequence[np.random.Generator],
) -> Draw:
    """A share λ of the episodes run in the source's own model, and the rest in corrected ones.

    Each of those is moved by an error that the logs cannot rule out.

    `usable` `[K, M + 1]` marks the corrected models, and last the source's, that each may use.
    """
    model, places, each = rehearsal.model, np.arange(EPISODES), []
    for lam, marked, rng in zip(lambdas, usable, generators, strict=True):
        lam = float(marked[-1]) if marked[-1] != marked[:-1].any() else lam
        count = int(np.clip(round(lam * EPISODES), lam > 0, EPISODES - (lam < 1)))
        kinds = [rng.choice(starts, EPISODES) for starts in rehearsal.starts]
        added = rehearsal.perturbations.draw(EPISODES // 2, rng)
        members = np.resize(rng.permutation(np.flatnonzero(marked[:-1])), EPISODES)
        shares = np.where(places < count, lam / max(count, 1), (1 - lam) / max(EPISODES - count, 1))
        each.append((np.choose(places % 3, kinds), members, added, shares, places < count))
    rows, members, errors, shares, in_source = map(np.concatenate, zip(*each, strict=True))
    shares = shares.reshape(len(lambdas), -1) * usable.any(axis=1, keepdims=True)
    with model.weights.device:
        state = model.reset(rows, members, torch.tensor(errors))
        return Draw(_as_given(state, torch.tensor(in_source)), torch.tensor(shares))


def gradient(
    actors: Actors, rehearsal: Rehearsal, drawn: Draw, cost_prices: Tensor | None
) -> Gradient:
    """Backpropagates to the moves alone, and from those to the weights in one batch.

    That saves the weights' products at every step, and lets each episode's pull be limited.
    """
    net, shares, steps = actors.net, drawn.shares, rehearsal.steps
    assert isinstance(net, Incremental)
    nudges = net.bias.new_zeros(steps, *shares.shape, net.outputs).requires_grad_()
    net.requires_grad_(False)
    paths, seen = _played(actors, rehearsal, drawn.state, steps, nudges)
    net.requires_grad_(True)

    after, (low, high) = paths.observations[1:], rehearsal.safe
    outside = ((after - after.clamp(low, high)) * rehearsal.per_unit).square().sum(dim=2)
    actions = paths.actions.unflatten(1, shares.shape) / actors.scaler.action_radius
    moved = (actions.diff(dim=0, prepend=actions[:1]) / MOVE_UNIT).square().sum(dim=3).flatten(1)
    # This holds only from logged starts. Elsewhere a controller may have to do what no log shows.
    untried = (paths.actions - paths.actions.clamp(*rehearsal.tried)).abs() * rehearsal.per_range
    outside = outside + untried.sum(dim=2) * (drawn.state.rows < len(rehearsal.starts[0]))
    late = torch.where(torch.arange(steps)[:, None] < 0.75 * steps, 1, LATE_WEIGHT)
    rewards = rehearsal.rewards(paths)
    losses = (RANGE_PRICE * outside + MOVE_PRICE * moved) * paths.alive.detach()
    losses = losses - rewards * late / (late.mean() * rehearsal.reward_spread)
    total, costs = losses.mean(dim=0).sum(), 0 * shares
    if cost_prices is not None:
        # A trip must not pay by ending the costs.
        each = (rehearsal.costs(paths, len(shares)) * paths.alive.detach()).mean(dim=0)
        costs = each.view_as(shares)
        total = total + cost_prices @ costs.sum(1).float()
    pulls = torch.autograd.grad(total, nudges)[0].nan_to_num(0, 0, 0).double()
    sizes = pulls.norm(dim=(0, 3)).clamp(min=1e-30)
    most = MAX_PULL * sizes.median(dim=1, keepdim=True).values
    pulls = (pulls * (shares * (most / sizes).clamp(max=1))[..., None]).clamp(-1e6, 1e6).float()

    seen, pulls = (x.transpose(0, 1).flatten(1, 2) for x in (seen, pulls))
    moves, (last, running) = net.moves(seen), signals.last_action(actors.scaler.layout, seen)
    # A move that a limit has cut off has no pull, so it would never come back.
    windup = (last + moves - net.limited(last, running, moves.detach())) / MOVE_UNIT
    priced = WINDUP_PRICE * windup.square().sum(2).mean(1) @ shares.sum(1).float()
    loss = (pulls * moves).sum() + priced
    means = rewards.mean(dim=0).view_as(shares), costs
    return Gradient(loss, *((x.detach() * shares).sum(dim=1) for x in means))


def whole_episodes(actors: Actors, rehearsal: Rehearsal) -> Means:
    """`[K, M + 1, E]`: in each corrected model and then the source's own, from logged starts."""
    model, first = rehearsal.model, rehearsal.episodes.first[:WHOLE_EPISODES]
    count = len(model.weights)
    _, members, rows = np.meshgrid(range(len(actors)), range(count + 1), first, indexing="ij")
    state = model.reset(rows.ravel(), members.ravel() % count)
    state = _as_given(state, torch.tensor(members.ravel() == count))
    paths = _played(actors, rehearsal, state, rehearsal.episodes.horizon)[0]
    costs = 0 if rehearsal.cost_limit is None else rehearsal.costs(paths, len(actors))
    return Means(
        *(x.mean(0).view(rows.shape) for x in (rehearsal.rewards(paths), costs * paths.alive))
    )


def _as_given(state: State, marked: Tensor) -> State:
    """With the `marked` episodes `[N]` in the source's own model, which has no difference."""
    return state._replace(weights=state.weights * ~marked[:, None, None])


def _played(
    actors: Actors, rehearsal: Rehearsal, state: State, steps: int, nudges: Tensor | None = None
) -> tuple[Trajectories[Tensor], Tensor]:
    """The paths, and the policies' signals `[H, K, E, S]`. `nudges` are added to their moves."""
    net, scaler, seen = actors.net, actors.scaler, list[Tensor]()
    assert isinstance(net, Incremental)
    each, last = None if nudges is None else iter(nudges.unbind()), None
    rate_limited = bool((net.max_move < WHOLE_RANGE).any())

    def act(now: State) -> Tensor:
        nonlocal last
        raw = torch.cat([now.observations, now.past], dim=1).float()
        seen.append(scaler.observations(raw.view(len(actors), -1, raw.shape[1])))
        moves = net.moves(seen[-1]) if each is None else net.moves(seen[-1]) + next(each)
        # A member that has diverged must not stop the others.
        moves.detach().nan_to_num_()
        # From the second step on the last action is at hand, which saves reading it back.
        if last is None or not scaler.layout.memory:
            last = net.limited(*signals.last_action(scaler.layout, seen[-1]), moves)
        else:
            last = net.limited(last, last.isfinite() if rate_limited else None, moves)
        return scaler.raw_actions(last).flatten(0, 1)

    return rehearsal.model.roll_out(act, state, steps), torch.stack(seen).detach()

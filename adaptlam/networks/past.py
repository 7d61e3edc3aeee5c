"""A step's *past* `[..., P]`, which models and policies with memory see beside its observation.

It starts with the share of the window that the episode has filled. Then comes each earlier step's
change of observation and its action, the latest first. Before an episode, nothing changes and the
action is the layout's usual one. A discrete action is *coded* one-hot.
"""

import numpy as np
import torch
from torch import Tensor

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import History, Transitions
from adaptlam.networks.memory import as_tensor


def coded(layout: Layout, actions: Tensor) -> Tensor:
    """`[..., A]`, from continuous actions or from choices `[...]`."""
    if not layout.discrete:
        return actions
    return (actions[..., None] == torch.arange(layout.action_size, device=actions.device)).float()


def usual_action(layout: Layout, logs: Transitions) -> tuple[float, ...]:
    """The mean of a continuous action, and no choice of a discrete one."""
    if layout.discrete:
        return (0.0,) * layout.action_size
    return tuple(logs.actions.mean(axis=0, dtype=np.float64).tolist())


def parts(layout: Layout, past: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The share filled `[..., 1]`, the changes `[..., memory, D]` and the coded actions."""
    steps, size = past[..., 1:].unflatten(-1, (layout.memory, -1)), layout.observation_shape[0]
    return past[..., :1], steps[..., :size], steps[..., size:]


def at_rest(layout: Layout, actions: Tensor, filled: Tensor) -> Tensor:
    """That of a plant which has stood still under the coded `actions` `[..., A]`."""
    step = torch.nn.functional.pad(actions, (layout.observation_shape[0], 0))
    return torch.cat([filled, *[step] * layout.memory], dim=-1)


def following(
    layout: Layout, past: Tensor, before: Tensor, actions: Tensor, after: Tensor
) -> Tensor:
    """That of the next step, once the coded `actions` have led from `before` to `after`."""
    if not layout.memory:
        return past
    filled = (past[..., :1] + 1 / layout.memory).clamp(max=1)
    kept = past[..., 1 : layout.past_size - before.shape[-1] - actions.shape[-1]]
    return torch.cat([filled, layout.change(before, after), actions, kept], dim=-1)


def logged(layout: Layout, history: "History[Tensor]", rows: Tensor) -> Tensor:
    """Of a dataset's `rows` `[...]`. It is gathered when needed, so that no window is stored."""
    places, back = history.places[rows], torch.arange(layout.memory + 1, device=rows.device)
    elapsed = history.elapsed[places][..., None]
    earlier = places[..., None] - torch.minimum(back, elapsed)
    seen = history.observations[earlier]
    actions = torch.where(
        (back[1:] <= elapsed)[..., None],
        coded(layout, history.actions[earlier[..., 1:]]),
        seen.new_tensor(layout.usual_action),
    )
    steps = torch.cat([layout.change(seen[..., 1:, :], seen[..., :-1, :]), actions], dim=-1)
    return torch.cat([(elapsed / layout.memory).clamp(max=1), steps.flatten(-2)], dim=-1)


def on_device(history: "History[np.ndarray]", device: torch.device) -> "History[Tensor]":
    return History(*(as_tensor(part, device) for part in history))


def of_rows(layout: Layout, data: Transitions, rows: np.ndarray) -> Tensor:
    """`[N, P]`"""
    if not layout.memory:
        return torch.zeros(len(rows), 0, dtype=torch.float32)
    return logged(layout, on_device(data.history, torch.device("cpu")), torch.tensor(rows))


def stacked(layout: Layout, data: Transitions) -> Transitions:
    """With each observation followed by its past, as networks take it. For a sample of rows."""
    if not layout.memory:
        return data
    before, after = torch.tensor(data.observations), torch.tensor(data.next_observations)
    past = of_rows(layout, data, np.arange(len(data)))
    later = following(layout, past, before, coded(layout, torch.tensor(data.actions)), after)
    now, then = (torch.cat(pair, dim=1).numpy() for pair in ((before, past), (after, later)))
    return data.between(now, then)

"""What a policy with memory carries from step to step: its *state* `[..., S]`.

It holds a stage, the last coded action, the last observation, and that step's past. At stage 0
nothing is known, so zeros start an episode. At stage 1 only the actuator's position is.
"""

import torch
from torch import Tensor

from adaptlam.data.pair import Layout
from adaptlam.networks import past as window

# A policy that takes over from a known position gains its full say over this many steps.
HANDOVER_STEPS = 10


def size(layout: Layout) -> int:
    return layout.memory and sum(_sizes(layout))


def with_position(state: Tensor, position: Tensor, known: Tensor) -> Tensor:
    """With the coded action `[..., A]` that was really taken, where it is `known` `[..., 1]`."""
    rest = state[..., 1 + position.shape[-1] :]
    return torch.where(known, torch.cat([state[..., :1].clamp(min=1), position, rest], -1), state)


def last_observation(layout: Layout, state: Tensor, otherwise: Tensor) -> Tensor:
    stage, _, before, _ = state.split(_sizes(layout), dim=-1)
    return torch.where(stage > 1, before, otherwise)


def past_of(layout: Layout, state: Tensor, seen: Tensor) -> Tensor:
    """Of the step that observes `seen`. A plant that is taken over counts as having been steady."""
    stage, last, before, past = state.split(_sizes(layout), dim=-1)
    held = torch.where(stage > 0, last, last.new_tensor(layout.usual_action))
    running = window.following(layout, past, before, last, seen)
    return torch.where(stage > 1, running, window.at_rest(layout, held, stage))


def handed_over(layout: Layout, state: Tensor, actions: Tensor) -> Tensor:
    """The actions, drawn toward the actuator's position while the policy is taking over."""
    if layout.discrete:
        return actions
    stage, last, _, _ = state.split(_sizes(layout), dim=-1)
    blended = last + stage / HANDOVER_STEPS * (actions - last)
    return torch.where((stage > 0) & (stage < HANDOVER_STEPS), blended, actions)


def following(layout: Layout, state: Tensor, seen: Tensor, past: Tensor, actions: Tensor) -> Tensor:
    stage = state[..., :1]
    stage = torch.where(stage > 0, stage + 1, HANDOVER_STEPS).clamp(max=HANDOVER_STEPS)
    return torch.cat([stage, window.coded(layout, actions), seen, past], dim=-1)


def _sizes(layout: Layout) -> list[int]:
    return [1, layout.action_size, layout.observation_shape[0], layout.past_size]

"""What a guarded export adds to a policy: flags on strange inputs, and limits on its actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adaptlam.data import names
from adaptlam.errors import InputError
from adaptlam.networks.past import coded
from adaptlam.runs.assessment import Assessment
from adaptlam.training.policies import state as memory
from adaptlam.training.policies.policy import Noise, Policy, actors_of, layout_of
from adaptlam.training.policies.ranges import ColumnRange, inferred

MaxChange = float | Sequence[float] | None
OUTPUTS = ("actions", "flagged", "outside_logs")
# An action's bounds are stored as a middle and a radius, which loses about this share of them.
ROUNDING = 1e-6
_ASSESSED = ("verdict", "reasons", "estimate", "interval", "logged", "cost", "within_limit")


class Guarded(nn.Module):
    """Observations `[B, D]`, and with a rate limit the previous actions, to `OUTPUTS`.

    With memory, the state is a last input and the next state a last output.
    """

    trained: Tensor
    logged: Tensor
    action_bounds: Tensor
    max_change: Tensor | None

    def __init__(
        self, policy: Policy, assessment: Assessment | None, max_change: MaxChange
    ) -> None:
        super().__init__()
        if layout_of(policy).observation_kind != "vector":
            raise InputError("A guard needs observations that are vectors. Leave out --guard.")
        self.actors, self.assessment = actors_of(policy), assessment
        self.ranges = _ranges(policy, assessment)
        middle, radius = self.actors.scaler.action_middle[0], self.actors.scaler.action_radius[0]
        self.register_buffer("trained", _bounds([column.trained for column in self.ranges]))
        self.register_buffer("logged", _bounds([column.logged for column in self.ranges]))
        self.register_buffer("action_bounds", torch.cat([middle - radius, middle + radius]))
        self.register_buffer("max_change", _limits(max_change, policy))

    def forward(
        self, seen: Tensor, *more: Tensor, noise: Noise | None = None
    ) -> tuple[Tensor, ...]:
        layout, bounds = self.actors.scaler.layout, self.action_bounds
        flagged, outside_logs = (~_within(seen, b).all(dim=1) for b in (self.trained, self.logged))
        finite, stand_in = seen.abs() < torch.inf, (self.trained[0] + self.trained[1]) / 2
        rounding = ROUNDING * (bounds[0].abs() + bounds[1].abs())
        if self.max_change is not None:
            flagged = flagged | ~_within(more[0], bounds, rounding).all(dim=1)
            # From further out no action keeps to both the bounds and the rate: it is a bad reading.
            readable = _within(more[0], bounds, rounding + self.max_change)
        if layout.memory:
            # A bad number must not stay in the memory, where it would spoil later steps.
            whole = (more[-1].abs() < torch.inf).all(dim=1, keepdim=True)
            state, flagged = torch.where(whole, more[-1], 0), flagged | ~whole[:, 0]
            if self.max_change is not None:
                state = memory.with_position(state, more[0], readable.all(dim=1, keepdim=True))
            seen = torch.where(finite, seen, memory.last_observation(layout, state, stand_in))
            actions, state = (part[0] for part in self.actors.step(seen[None], state[None], noise))
        else:
            actions = self.actors(torch.where(finite, seen, stand_in)[None], noise)[0]
        if self.max_change is not None:
            last = torch.where(readable, more[0], actions)
            limited = torch.clamp(actions, last - self.max_change, last + self.max_change)
            actions = torch.where(finite.all(dim=1, keepdim=True), limited, last)
        if not layout.discrete:
            actions = torch.clamp(actions, bounds[0], bounds[1])
        if not layout.memory:
            return actions, flagged, outside_logs
        taken = memory.with_position(state, coded(layout, actions), torch.ones_like(whole))
        return actions, flagged, outside_logs, taken

    def about(self) -> dict[str, Any]:
        """For the file's metadata."""
        found = self.assessment.model_dump(mode="json") if self.assessment else {}
        discrete = self.actors.scaler.layout.discrete
        return {key: found.get(key) for key in _ASSESSED} | {
            "ranges": [
                {"column": r.column, "low": r.trained[0], "high": r.trained[1], "logged": r.logged}
                for r in self.ranges
            ],
            "action_bounds": None if discrete else self.action_bounds.T.tolist(),
            "max_change": None if self.max_change is None else self.max_change.tolist(),
        }


def _bounds(intervals: Sequence[tuple[float, float]]) -> Tensor:
    """`[2, D]`."""
    return torch.tensor(intervals, dtype=torch.float32).T.contiguous()


def _within(values: Tensor, bounds: Tensor, margin: Tensor | float = 0) -> Tensor:
    """False for NaN, as every comparison with it is."""
    return (values >= bounds[0] - margin) & (values <= bounds[1] + margin)


def _ranges(policy: Policy, assessment: Assessment | None) -> tuple[ColumnRange, ...]:
    """In the order of the policy's columns."""
    layout = layout_of(policy)
    if assessment and len(assessment.ranges) != layout.observation_shape[0]:
        raise InputError("The assessment is of data with other columns. Assess this policy.")
    if policy.ranges:
        return policy.ranges
    if assessment is None:
        raise InputError(
            "A guard needs the data's ranges, and this policy's file has none. Give --target and "
            "--source, or in Python guard=adaptlam.assess(policy, target, source)."
        )
    if not (found := inferred(assessment, policy.lam, policy.source_as_given)):
        raise InputError(
            "This policy trained on the sources alone, and its file does not say over what range. "
            "With one uncorrected source, export it from its run directory. Otherwise train it "
            "again with another --out."
        )
    places = names.order(tuple(r.column for r in found), layout.observation_names)
    return tuple(found[j] for j in places) if places else found


def _limits(max_change: MaxChange, policy: Policy) -> Tensor | None:
    if max_change is None:
        return None
    layout = layout_of(policy)
    if layout.discrete:
        raise InputError("Discrete actions have no rate of change. Leave out --max-change.")
    try:
        limits = np.broadcast_to(np.asarray(max_change, np.float32), layout.action_size)
    except (TypeError, ValueError):
        limits = np.zeros(1, np.float32)
    if not (np.isfinite(limits) & (limits > 0)).all():
        raise InputError(
            f"max_change cannot be {max_change!r}. Give a positive number, or one for each of the "
            f"{layout.action_size} action columns."
        )
    return torch.tensor(limits)

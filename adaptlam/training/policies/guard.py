"""What a guarded export adds to a policy: a flag on strange observations, and a rate limit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adaptlam.data import names
from adaptlam.errors import InputError
from adaptlam.runs.assessment import Assessment
from adaptlam.training.policies.policy import Policy, actors_of, layout_of

MaxChange = float | Sequence[float] | None


class Guarded(nn.Module):
    """Observations `[B, D]`, and with a rate limit the previous actions, to actions and flags."""

    bounds: Tensor
    max_change: Tensor | None

    def __init__(self, policy: Policy, assessment: Assessment, max_change: MaxChange) -> None:
        super().__init__()
        layout = layout_of(policy)
        if layout.observation_kind != "vector":
            raise InputError("A guard needs observations that are vectors. Leave out --guard.")
        if len(assessment.ranges) != layout.observation_shape[0]:
            raise InputError("The assessment is of data with other columns. Assess this policy.")
        own, theirs = layout.observation_names, tuple(r.column for r in assessment.ranges)
        self.ranges = [assessment.ranges[j] for j in names.order(theirs, own) or range(len(theirs))]
        # A dataset with no weight has taught the policy nothing.
        used = {"logged": policy.lam < 1, "source": policy.lam > 0}
        ends = np.array([[getattr(r, k) for k in used if used[k]] for r in self.ranges])
        bounds = np.stack([ends[..., 0].min(axis=1), ends[..., 1].max(axis=1)])
        self.actors, self.assessment = actors_of(policy), assessment
        self.register_buffer("bounds", torch.tensor(bounds, dtype=torch.float32))
        self.register_buffer("max_change", _limits(max_change, policy))

    def forward(self, seen: Tensor, previous: Tensor | None = None) -> tuple[Tensor, Tensor]:
        low, high = self.bounds[0], self.bounds[1]
        # Every comparison with NaN is false.
        finite = seen.abs() < torch.inf
        flagged = ~((seen >= low) & (seen <= high)).all(dim=1)
        actions = self.actors(torch.where(finite, seen, (low + high) / 2)[None])[0]
        if previous is None or self.max_change is None:
            return actions, flagged
        known = previous.abs() < torch.inf
        last = torch.where(known, previous, actions)
        limited = torch.clamp(actions, last - self.max_change, last + self.max_change)
        return torch.where(finite.all(1, keepdim=True), limited, last), flagged | ~known.all(dim=1)

    def about(self) -> dict[str, Any]:
        """For the file's metadata."""
        found, (low, high) = self.assessment, self.bounds.tolist()
        kept = {"verdict", "reasons", "estimate", "interval", "logged", "cost", "within_limit"}
        return found.model_dump(mode="json", include=kept) | {
            "ranges": [
                {"column": column.column, "low": low[j], "high": high[j]}
                for j, column in enumerate(self.ranges)
            ],
            "max_change": None if self.max_change is None else self.max_change.tolist(),
        }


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

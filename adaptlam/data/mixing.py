"""Several datasets of one layout as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaptlam.data.transitions import Transitions


def concatenate(parts: Sequence[Transitions]) -> Transitions:
    """The rows of `parts`, one dataset after another. The names are the first one's."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(len(part.frames) for part in parts[:-1])])
    placed = list(zip(parts, starts, strict=True))
    bounds = [part.action_bounds for part in parts if part.action_bounds is not None]
    costs = [part.costs for part in parts if part.costs is not None]
    joined = replace(
        parts[0],
        frames=np.concatenate([part.frames for part in parts]),
        frame_index=np.concatenate([part.frame_index + start for part, start in placed]),
        next_frame_index=np.concatenate([part.next_frame_index + start for part, start in placed]),
        actions=np.concatenate([part.actions for part in parts]),
        rewards=np.concatenate([part.rewards for part in parts]),
        costs=np.concatenate(costs) if len(costs) == len(parts) else None,
        terminated=np.concatenate([part.terminated for part in parts]),
        truncated=np.concatenate([part.truncated for part in parts]),
        action_size=max(part.action_size for part in parts),
    )
    if not bounds:
        return joined
    return joined.within(np.stack([np.min(bounds, axis=0)[0], np.max(bounds, axis=0)[1]]))

"""Several datasets of one layout as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaptlam.data.transitions import History, Transitions

# A mixture has at most this many times the rows of its parts, however uneven the shares are.
MAX_REPEATS = 2


def mixture(
    parts: Sequence[Transitions], shares: Sequence[float], most_rows: int | None = None
) -> Transitions:
    """One dataset whose rows come from `parts` in proportion to `shares`, which add up to 1.

    Training then draws from one table, so a step costs the same for any number of sources. A part
    with too few rows for its share is repeated, and one with a share of 0 leaves no trace. Which
    rows are taken depends on the parts' lengths alone.
    """
    used = [(part, share) for part, share in zip(parts, shares or [1], strict=True) if share > 0]
    if len(used) == 1 and len(used[0][0]) <= (most_rows or np.inf):
        return used[0][0]
    every_row = max(len(part) / share for part, share in used)
    total = min(every_row, MAX_REPEATS * sum(len(part) for part, _ in used), most_rows or np.inf)
    return concatenate([part.take(_rows(len(part), share * total)) for part, share in used])


def _rows(length: int, wanted: float) -> np.ndarray:
    passes, extra = divmod(max(round(wanted), 1), length)
    sample = np.sort(np.random.default_rng(0).permutation(length)[:extra])
    return np.concatenate([np.tile(np.arange(length), passes), sample])


def concatenate(parts: Sequence[Transitions]) -> Transitions:
    """The rows of `parts`, one dataset after another. The names are the first one's."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(len(part.frames) for part in parts[:-1])])
    placed = list(zip(parts, starts, strict=True))
    bounds = [part.action_bounds for part in parts if part.action_bounds is not None]
    costs = [part.costs for part in parts if part.costs is not None]
    features = [part.features for part in parts if part.features is not None]
    joined = replace(
        parts[0],
        frames=np.concatenate([part.frames for part in parts]),
        features=np.concatenate(features) if len(features) == len(parts) else None,
        frame_index=np.concatenate([part.frame_index + start for part, start in placed]),
        next_frame_index=np.concatenate([part.next_frame_index + start for part, start in placed]),
        actions=np.concatenate([part.actions for part in parts]),
        rewards=np.concatenate([part.rewards for part in parts]),
        costs=np.concatenate(costs) if len(costs) == len(parts) else None,
        weights=_optional(parts, "weights", np.float32(1)),
        controllers=_optional(parts, "controllers", ""),
        kept_history=_history(parts),
        placeholders=np.concatenate([~part.next_known for part in parts]),
        terminated=np.concatenate([part.terminated for part in parts]),
        truncated=np.concatenate([part.truncated for part in parts]),
        period=next((part.period for part in parts if part.period), None),
        has_rewards=all(part.has_rewards for part in parts),
        action_size=max(part.action_size for part in parts),
    )
    if not bounds:
        return joined
    return joined.within(np.stack([np.min(bounds, axis=0)[0], np.max(bounds, axis=0)[1]]))


def _optional(parts: Sequence[Transitions], name: str, otherwise: object) -> np.ndarray | None:
    """An array that some of the parts may lack."""
    each = [(getattr(part, name), len(part)) for part in parts]
    if all(own is None for own, _ in each):
        return None
    return np.concatenate([np.full(n, otherwise) if own is None else own for own, n in each])


def _history(parts: Sequence[Transitions]) -> "History[np.ndarray] | None":
    if not any(part.kept_history for part in parts):
        return None
    each = [part.history for part in parts]
    # Datasets that were made from one share its steps.
    distinct = {id(own.observations): own for own in each}
    lengths = [len(own.elapsed) for own in distinct.values()]
    starts = dict(zip(distinct, np.cumsum([0, *lengths]), strict=False))
    places = np.concatenate([own.places + starts[id(own.observations)] for own in each])
    if len(distinct) == 1:
        return each[0]._replace(places=places)
    joined = History(*map(np.concatenate, zip(*distinct.values(), strict=True)))
    return joined._replace(places=places)

"""Making longer steps from shorter ones."""

from dataclasses import replace

import numpy as np

from adaptlam.data.budget import Budget
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError


def same_period(one: float, other: float) -> bool:
    return abs(one - other) <= 0.05 * max(one, other)


def resampled(data: Transitions, period: float, durations: np.ndarray) -> Transitions:
    """With steps of `period` seconds, where its own take `durations` `[N]`.

    A step starts from the latest reading, and has the mean action and the summed reward and cost.
    """
    usual = float(np.median(durations[durations > 0])) if durations.any() else 0
    if usual > period and not same_period(usual, period):
        raise InputError(
            f"Its steps take {usual:g} s, and shorter ones cannot be made from them. Pass "
            f"--resample {usual:g} or more."
        )
    if np.allclose(durations, period, rtol=0.05, atol=0):
        return replace(data, period=period)
    data = data.with_placeholders_marked()
    # With the episodes laid end to end, one axis serves them all.
    edges = np.append(0, np.cumsum(durations))
    first, last = (
        np.flatnonzero(data.starts_episode),
        np.flatnonzero(data.terminated | data.truncated),
    )
    # A reading that jitter makes a little late still belongs to its step.
    slack, length = usual / 4, edges[last + 1] - edges[first]
    whole, begun = (length + slack) // period, np.ceil((length - slack) / period).clip(1)
    counts = np.where(data.terminated[last], begun, whole)
    if not counts.any():
        raise InputError(f"No episode lasts {period:g} s. Lower --resample, or raise --max-gap.")
    Budget().spend("its resampled steps", [int(counts.sum())], 200)
    episode = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
    place = np.arange(len(episode)) - (np.cumsum(counts) - counts)[episode]
    ends = place == counts[episode] - 1
    terminated = ends & data.terminated[last][episode]
    start = edges[first][episode] + place * period
    stop = np.where(terminated, np.inf, start + period).clip(max=edges[last + 1][episode])
    row, after = (np.searchsorted(edges, own + slack, "right") - 1 for own in (start, stop))
    row, after = row.clip(first[episode], last[episode]), after.clip(max=last[episode] + 1)

    def total(values: np.ndarray) -> np.ndarray:
        running = np.append(0, np.cumsum(values, dtype=np.float64))
        return np.interp(stop, edges, running) - np.interp(start, edges, running)

    actions, notes = data.actions[row], []
    if data.action_kind == "continuous":
        means = [total(own * durations) / (stop - start).clip(1e-30) for own in data.actions.T]
        actions = np.stack(means, axis=1).astype(np.float32)
    else:
        changes = np.cumsum(np.diff(data.actions, prepend=0) != 0)
        if count := np.count_nonzero(changes[np.maximum(after - 1, row)] > changes[row]):
            notes.append(f"The action changes within {count:,} new steps. The first was kept.")
    following = data.frame_index[after.clip(max=last[episode])]
    return replace(
        data,
        frame_index=data.frame_index[row],
        next_frame_index=np.where(
            after > last[episode], data.next_frame_index[last][episode], following
        ),
        actions=actions,
        rewards=total(data.rewards).astype(np.float32),
        costs=None if data.costs is None else total(data.costs).astype(np.float32),
        weights=None if data.weights is None else data.weights[row],
        controllers=None if data.controllers is None else data.controllers[row],
        placeholders=terminated & ~data.next_known[last][episode],
        terminated=terminated,
        truncated=ends & ~terminated,
        period=period,
        warnings=(*data.warnings, *notes),
    ).take(np.arange(len(row)))

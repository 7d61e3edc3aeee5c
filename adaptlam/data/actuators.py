"""The bounds and scale of continuous actions, as the user states them."""

from dataclasses import replace

import numpy as np

from adaptlam.data import names
from adaptlam.data.roles import key_of
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

# Of the range. A position sensor reads a little beyond its stops.
OVERSHOOT = 0.05
MAY_BE_SCALED = (
    "Stable-Baselines3 and RLlib store actions scaled to ±1, not in the system's units. If the "
    "system takes another range, pass --action-scale=-1:1 (or source=-1:1) with --action-bounds."
)


def stated_bounds(data: Transitions, settings: ReadSettings) -> np.ndarray | None:
    """`[2, A]`, in the order of this dataset's columns."""
    if not (stated := {key_of(name): span for name, span in settings.action_bounds.items()}):
        return None
    found, used = [], set()
    for place in range(data.action_size):
        own = [*data.action_titles[place : place + 1], *data.action_names[place : place + 1]]
        if (
            key := next((k for k in (*map(key_of, own), str(place), "") if k in stated), None)
        ) is not None:
            found.append(stated[key])
            used.add(key)
    if len(found) < data.action_size or used != stated.keys():
        has = names.listed(data.action_titles) or f"{data.action_size} without names"
        raise InputError(
            f"--action-bounds does not fit the actions of {data.name}, which are {has}. Give one "
            "range for all, or one for each by name or in their order."
        )
    return np.array(found, np.float32).T


def rescaled(
    data: Transitions, bounds: np.ndarray, settings: ReadSettings, role: str
) -> Transitions:
    """With the range that `action_scale` gives for its name or `role` stretched to `bounds`."""
    keys = (key for key in (*known_as(data), role, "") if key in settings.action_scale)
    if (key := next(keys, None)) is None:
        return data
    low, high = settings.action_scale[key]
    shares = (data.actions - low) / (high - low)
    # RLlib records an action before it is clipped, so some may lie outside.
    if (np.abs(shares - 0.5) > 0.5 + OVERSHOOT).mean(axis=0).max() > 0.5:
        raise InputError(
            f"Most actions of {data.name} lie outside the --action-scale {low:g}:{high:g}. If that "
            f"is meant for another dataset, say which, as in source={low:g}:{high:g}."
        )
    actions = (bounds[0] + shares.clip(0, 1) * (bounds[1] - bounds[0])).astype(np.float32)
    notes = tuple(note for note in data.warnings if note != MAY_BE_SCALED)
    return replace(data, actions=actions, action_bounds=bounds, warnings=notes)


def known_as(data: Transitions) -> tuple[str, str]:
    return data.name, data.name.rpartition("/")[2]


def bounded(data: Transitions, bounds: np.ndarray) -> Transitions:
    low, high, margin = (
        data.actions.min(axis=0),
        data.actions.max(axis=0),
        OVERSHOOT * np.ptp(bounds, axis=0),
    )
    for place in np.flatnonzero((low < bounds[0] - margin) | (high > bounds[1] + margin)):
        title = data.action_titles[place] if data.action_titles else f"action {place}"
        raise InputError(
            f"In {data.name}, '{title}' runs from {low[place]:g} to {high[place]:g}, beyond the "
            f"--action-bounds {bounds[0, place]:g}:{bounds[1, place]:g}. Widen those, or say with "
            "--action-scale what range stands for them there."
        )
    return replace(data, actions=data.actions.clip(*bounds), action_bounds=bounds)

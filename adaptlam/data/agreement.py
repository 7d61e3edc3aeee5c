"""Whether two datasets mean the same by a column and by a step, and converting one if not."""

from dataclasses import replace

import numpy as np

from adaptlam.data import resampling, units
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError

# Narrow logs beside a simulator that explores can differ tenfold in earnest.
SUSPECT_RATIO, MAX_WARNINGS = 30, 3
Sides = tuple[str, str]
"""What messages call the two datasets."""


def _values(data: Transitions, kind: str) -> np.ndarray:
    return data.frames if kind == "observation" else data.actions


def in_units_of(ours: Transitions, theirs: Transitions, kind: str, sides: Sides) -> Transitions:
    """`theirs`, with its observations or actions converted. The columns are in one order."""
    wanted, titles = (list(getattr(data, f"{kind}_titles")) for data in (ours, theirs))
    factors, offsets, rules = np.ones(len(titles)), np.zeros(len(titles)), []
    for place, (new, old) in enumerate(zip(wanted, titles, strict=False)):
        if not units.unit_of(old) or not units.unit_of(new):
            continue
        change = units.conversion(units.unit_of(old), units.unit_of(new))
        fault = f"{sides[0].capitalize()} has '{new}' but {sides[1]} has '{old}'"
        if change is None or (change != (1, 0) and _values(theirs, kind).ndim == 1):
            raise InputError(f"{fault}, which cannot be converted. Give both one unit and title.")
        if change[1]:
            aim, own = (_values(data, kind)[:, place].mean() for data in (ours, theirs))
            # A difference of temperatures has no offset, and a title does not say which it is.
            if abs(own * change[0] + change[1] - aim) > abs(change[1]) / 2 + abs(
                own * change[0] - aim
            ):
                raise InputError(f"{fault}, and the values look like differences. Use one unit.")
        if not np.allclose(change, (1, 0), rtol=1e-9, atol=0):
            factors[place], offsets[place], titles[place] = *change, new
            rules.append(f"'{old}' was converted to {units.unit_of(new)}, as {sides[0]} has it.")
    if not rules:
        return theirs
    values = (_values(theirs, kind) * factors + offsets).astype(np.float32)
    theirs = replace(theirs, warnings=(*theirs.warnings, *rules))
    if kind == "observation":
        return replace(theirs, frames=values, observation_titles=tuple(titles))
    bounds = theirs.action_bounds
    bounds = None if bounds is None else (bounds * factors + offsets).astype(np.float32)
    return replace(theirs, actions=values, action_bounds=bounds, action_titles=tuple(titles))


def at_period_of(ours: Transitions, theirs: Transitions, sides: Sides) -> Transitions:
    """`theirs`, with its steps joined if they are shorter and nothing about that is in doubt."""
    one, other = (
        data.period or (data.interpretation and data.interpretation.interval)
        for data in (ours, theirs)
    )
    if not one or not other or resampling.same_period(one, other):
        return theirs
    if not (ours.period and theirs.period):
        note = (
            f"Its times are {other:g} apart, and those of {sides[0]} {one:g}, so the periods "
            "may differ. To have that checked, give each time a unit, as in 'Time (min)'."
        )
        return replace(theirs, warnings=(*theirs.warnings, note))
    # A reward may be an amount or a rate, and choices cannot be averaged.
    plain = not theirs.has_rewards and theirs.costs is None and theirs.action_kind == "continuous"
    if not plain or not resampling.same_period(one / other, max(round(one / other), 1)):
        raise InputError(
            f"The periods differ: a step takes {one:g} s in {sides[0]} but {other:g} s in "
            f"{sides[1]}. Log both at one period, or pass --resample {max(one, other):g}, which "
            "averages actions and sums rewards. If a time is only a wall clock, pass --columns "
            "ignore=NAME."
        )
    note = f"Its steps of {other:g} s were joined into steps of {one:g} s, with the mean action."
    theirs = resampling.resampled(theirs, one, np.full(len(theirs), other))
    return replace(theirs, warnings=(*theirs.warnings, note))


def scale_warnings(target: Transitions, source: Transitions, kind: str) -> list[str]:
    """For columns that look to be in other units. A percentage against a fraction is refused."""
    both, notes = [_values(data, kind) for data in (target, source)], []
    if both[0].ndim != 2:
        return []
    lows, highs = (np.array([end(own, axis=0) for own in both]) for end in (np.min, np.max))
    titles = [
        getattr(data, f"{kind}_titles") or [""] * both[0].shape[1] for data in (target, source)
    ]
    for place, (low, high, *own) in enumerate(zip(lows.T, highs.T, *titles, strict=True)):
        if all(map(units.unit_of, own)) or (low == high).any():
            continue
        size, apart = np.maximum(-low, high), low.max() - high.min()
        fault = (
            f"'{own[0] or own[1] or f'{kind} {place}'}' runs from {low[0]:.3g} to {high[0]:.3g} in "
            f"the target but from {low[1]:.3g} to {high[1]:.3g} in the source"
        )
        remedy = "Give each title its unit, as in 'Valve (%)', 'Valve (-)' or 'Temp (K)'."
        if kind == "action":
            remedy += " Or pass --action-bounds, with --action-scale if the scales do differ."
        if kind == "action" and _is_a_share_in_one(low, high):
            raise InputError(f"The actions seem to be on different scales: {fault}. {remedy}")
        if apart > 2 * (high - low).max() or (
            kind == "action" and size.max() > SUSPECT_RATIO * size.min()
        ):
            notes.append(f"{fault}. They may be in different units. {remedy}")
    return notes[:MAX_WARNINGS]


def _is_a_share_in_one(low: np.ndarray, high: np.ndarray) -> bool:
    """From the ends `[2]` of an action's range in the target and in the source."""
    size = np.maximum(-low, high)
    if not 0.05 < size.min() <= 1 + 1e-3 or size.max() <= 10:
        return False
    if size.argmin() == 1:
        # A source that never comes near the target's actions is of no use in any case.
        return bool(low[1] >= 0 or (low[1] < -0.9 and high[1] > 0.9))
    # A controller may use little of a wide range, so the source must look like a percentage.
    return bool(low.min() >= 0 and high[1] <= 105 and (high[1] > 90 or low[1] > high[0]))

"""Stable-Baselines' expert trajectories, which flag the first row of each episode."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from adaptlam.data import checks
from adaptlam.data.formats import flat
from adaptlam.data.transitions import Transitions
from adaptlam.settings.fields import ActionKind

KEYS = ("obs", "actions", "rewards", "episode_starts")


def matches(arrays: Mapping[str, Any]) -> bool:
    return all(key in arrays for key in KEYS) and "terminals" not in arrays


def read(arrays: Mapping[str, Any], action_kind: ActionKind | None) -> Transitions:
    fields = {key: checks.numbers(key, arrays[key]) for key in KEYS}
    checks.same_length(**fields)
    ends = np.append(checks.flags("episode_starts", fields.pop("episode_starts"))[1:], True)
    last_rows = np.flatnonzero(ends)
    lengths = np.diff(last_rows, prepend=-1)
    # A time limit cuts every episode at one length, so the task itself ended any shorter one.
    # The last episode may have been cut by the end of the recording instead.
    early = last_rows[:-1][lengths[:-1] < lengths.max()]
    terminals = np.zeros_like(ends)
    terminals[early] = True
    data = flat.read({**fields, "terminals": terminals, "timeouts": ends}, action_kind)
    note = (
        "The Stable-Baselines layout does not say why episodes ended: "
        f"{len(early):,} that were shorter than {lengths.max():,} steps were read as terminal, "
        f"and the other {len(lengths) - len(early):,} as time-outs."
    )
    return replace(data, warnings=(*data.warnings, note))

"""Stable-Baselines' expert trajectories, which flag the first row of each episode."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from adaptlam.data import checks, episodes, roles
from adaptlam.data.formats import flat
from adaptlam.data.transitions import Interpretation, Transitions
from adaptlam.settings.fields import ActionKind

KEYS = ("obs", "actions", "rewards", "episode_starts")


def matches(arrays: Mapping[str, Any]) -> bool:
    flags = (*roles.NAMES["terminals"], *roles.NAMES["done"])
    return all(key in arrays for key in KEYS) and not any(key in arrays for key in flags)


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
    fields |= {"terminals": terminals, "timeouts": ends & ~terminals}
    data = episodes.as_stored(flat.as_log(fields, {}), action_kind)
    note = (
        "The Stable-Baselines layout does not say why episodes ended: "
        f"{len(early):,} that were shorter than {lengths.max():,} steps were read as terminal, "
        f"and the other {len(lengths) - len(early):,} as time-outs."
    )
    interpretation = Interpretation(
        "Stable-Baselines' trajectories",
        {role: (key,) for role, key in zip((*flat.D4RL_NAMES[:3], "first"), KEYS, strict=True)},
        tuple(key for key in arrays if key not in KEYS),
        ("An episode starts where 'episode_starts' is 1.",),
        "Episodes shorter than the longest end terminal. The others, and the last, time out.",
        data.interpretation.dropped if data.interpretation else {},
    )
    return replace(data, warnings=(*data.warnings, note), interpretation=interpretation)

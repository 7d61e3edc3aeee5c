"""Stable-Baselines' expert trajectories, which flag the first row of each episode."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from adaptlam.data import checks, episodes, roles
from adaptlam.data.formats import episodic, flat
from adaptlam.data.transitions import Transitions
from adaptlam.settings.data import ReadSettings

KEYS = ("obs", "actions", "rewards", "episode_starts")


def matches(arrays: Mapping[str, Any]) -> bool:
    flags = (*roles.NAMES["terminals"], *roles.NAMES["done"])
    return all(key in arrays for key in KEYS) and not any(key in arrays for key in flags)


def read(arrays: Mapping[str, Any], settings: ReadSettings) -> Transitions:
    ends = np.append(checks.flags("episode_starts", arrays["episode_starts"])[1:], True)
    last_rows = np.flatnonzero(ends)
    lengths = np.diff(last_rows, prepend=-1)
    # A time limit cuts every episode at one length, so the task itself ended any shorter one.
    # The last episode may have been cut by the end of the recording instead.
    early = last_rows[:-1][lengths[:-1] < lengths.max()]
    fields = {key: arrays[key] for key in KEYS} | {"terminals": np.isin(range(len(ends)), early)}
    log = flat.as_log(fields, episodic.declared(settings), "Stable-Baselines' trajectories")
    log["cut"] = ends
    log.not_read += [key for key in arrays if key not in KEYS]
    log.rules.append("An episode starts where 'episode_starts' is 1.")
    if not log.roles.stated:
        log.warnings.append(
            "The Stable-Baselines layout does not say why episodes ended: "
            f"{len(early):,} that were shorter than {lengths.max():,} steps were read as terminal, "
            f"and the other {len(lengths) - len(early):,} as time-outs."
        )
    return episodes.as_stored(log)

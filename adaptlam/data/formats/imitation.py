"""The npz files of the imitation library. Their pickled 'infos' is never read."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from adaptlam.data import checks
from adaptlam.data.formats import episodic
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind

_INTERPRETATION = episodic.described(
    "imitation's trajectories",
    "An episode's last step is terminal where 'terminal' is 1.",
    observations="obs",
    actions="acts",
    rewards="rews",
    terminals="terminal",
    first="indices",
)


def matches(arrays: Mapping[str, Any]) -> bool:
    return all(key in arrays for key in ("obs", "acts", "indices", "terminal"))


def read(arrays: Mapping[str, Any], action_kind: ActionKind | None) -> Transitions:
    if "rews" not in arrays:
        raise InputError("It has no 'rews' array. Save the trajectories with their rewards.")
    seen, actions, rewards = (checks.numbers(key, arrays[key]) for key in ("obs", "acts", "rews"))
    checks.same_length(acts=actions, rews=rewards)
    terminal, starts = checks.flags("terminal", arrays["terminal"]), np.ravel(arrays["indices"])
    starts = checks.numbers("indices", starts).astype(np.int64) if starts.size else starts[:0]
    bounds = np.array([0, *starts, len(actions)])
    fits = len(terminal) == len(starts) + 1 and len(seen) == len(actions) + len(terminal)
    if not fits or (np.diff(bounds) < 1).any():
        raise InputError(
            f"Its {len(starts):,} 'indices' do not divide {len(actions):,} steps and {len(seen):,} "
            f"observations into {len(terminal):,} episodes. Save it again."
        )
    episodes = []
    for i, (start, end) in enumerate(pairwise(bounds)):
        with episodic.named(i):
            steps = actions[start:end], rewards[start:end], terminal[i]
            episodes.append(episodic.episode(i, seen[start + i : end + i + 1], *steps))
    data = episodic.join(episodes, action_kind, _INTERPRETATION)
    lengths = np.diff(bounds)
    if (longest := int(np.count_nonzero(terminal[lengths == lengths.max()]))) < 2:
        return data
    note = (
        f"{longest:,} episodes of the greatest length, {lengths.max():,} steps, are marked "
        "terminal and were read so. imitation marks time-outs that way too; if they are, set "
        "their 'terminal' to false."
    )
    return replace(data, warnings=(*data.warnings, note))

"""The npz files of the imitation library. Their pickled 'infos' is never read."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from adaptlam.data import checks, episodes
from adaptlam.data.formats import episodic
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings


def matches(arrays: Mapping[str, Any]) -> bool:
    return all(key in arrays for key in ("obs", "acts", "indices", "terminal"))


def read(arrays: Mapping[str, Any], settings: ReadSettings) -> Transitions:
    steps = {key: checks.numeric(key, arrays[key]) for key in ("acts", "rews") if key in arrays}
    checks.same_length(**steps)
    seen, count = checks.numeric("obs", arrays["obs"]), len(steps["acts"])
    terminal, starts = checks.flags("terminal", arrays["terminal"]), np.ravel(arrays["indices"])
    starts = checks.numbers("indices", starts).astype(np.int64) if starts.size else starts[:0]
    lengths = np.diff(bounds := np.array([0, *starts, count]))
    if len(terminal) != len(lengths) or len(seen) != count + len(lengths) or lengths.min() < 1:
        raise InputError(
            f"Its {len(starts):,} 'indices' do not divide {count:,} steps and {len(seen):,} "
            f"observations into {len(terminal):,} episodes. Save it again."
        )
    stored = []
    for i, (start, end) in enumerate(pairwise(bounds)):
        own = episodic.with_next("obs", seen[start + i : end + i + 1], end - start)
        own |= {key: values[start:end] for key, values in steps.items()}
        stored.append(
            (f"Episode {i}", own | {"terminal": episodic.on_last_step(terminal[i], end - start)})
        )
    log = episodic.as_log(stored, episodic.declared(settings), "imitation's trajectories")
    if (longest := terminal[lengths == lengths.max()].sum()) > 1 and not log.roles.stated:
        log.warnings.append(
            f"{longest:,} episodes of the greatest length, {lengths.max():,} steps, are marked "
            "terminal and were read so. imitation marks time-outs that way too; if they are, pass "
            "--columns timeouts=terminal."
        )
    return episodes.as_stored(log)

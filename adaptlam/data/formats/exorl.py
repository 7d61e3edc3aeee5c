"""A folder of ExORL or URLB episodes: an npz each, with a dummy first action and reward."""

import re
from pathlib import Path

import numpy as np

from adaptlam.data import checks, containers, episodes, names
from adaptlam.data.budget import Budget
from adaptlam.data.formats import episodic
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

KEYS = ("observation", "action", "reward", "discount")
_NAME = re.compile(r"[^._][^_]*_(?P<number>[0-9]{1,10})_[0-9]+\.npz")
_ROLES = {"previous_actions": ("action",), "previous_rewards": ("reward",)}


def chosen(files: list[Path]) -> list[Path]:
    """Those named `<word>_<number>_<length>.npz`, by their numbers, if they are ExORL's."""
    numbers = {
        file: int(match["number"]) for file in files if (match := _NAME.fullmatch(file.name))
    }
    found = sorted(numbers, key=lambda file: (numbers[file], file))
    if not found:
        return []
    with checks.within(found[0].name), containers.open_arrays(found[0], Budget()) as arrays:
        is_exorl = all(key in arrays for key in KEYS)
        return (
            found
            if is_exorl and not np.nan_to_num(checks.numeric("action", arrays["action"])[0]).any()
            else []
        )


def read(files: list[Path], settings: ReadSettings) -> Transitions:
    if len(folders := sorted({str(file.parent) for file in files})) > 1:
        raise InputError(f"It has episodes in several folders: {names.listed(folders)}. Name one.")
    budget, stored = Budget(), []
    for file in files:
        with checks.within(file.name), containers.open_arrays(file, budget) as arrays:
            stored.append((file.name, {key: arrays[key] for key in KEYS if key in arrays}))
    settings = settings.model_copy(update={"columns": _ROLES})
    return episodes.transitions(episodic.as_log(stored, settings, "ExORL"))

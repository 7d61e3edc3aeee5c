"""A folder of ExORL or URLB episodes: an npz each, with a dummy first action and reward."""

import re
from pathlib import Path

import numpy as np

from adaptlam.data import checks, containers, episodes, names
from adaptlam.data.budget import Budget
from adaptlam.data.formats import episodic, flat
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind, Columns

KEYS = ("observation", "action", "reward", "discount")
_NAME = re.compile(r"[^._][^_]*_(?P<number>[0-9]{1,10})_[0-9]+\.npz")
_ROLES: Columns = {"previous_actions": ("action",), "previous_rewards": ("reward",)}


def episode_files(folder: Path) -> list[Path]:
    """Those named `<word>_<number>_<length>.npz`, by their numbers."""
    matches = {file: _NAME.fullmatch(file.name) for file in folder.rglob("*.npz")}
    numbers = {file: int(match["number"]) for file, match in matches.items() if match}
    return sorted(numbers, key=lambda file: (numbers[file], file))


def read(files: list[Path], action_kind: ActionKind | None) -> Transitions:
    if len(folders := sorted({str(file.parent) for file in files})) > 1:
        raise InputError(f"It has episodes in several folders: {names.listed(folders)}. Name one.")
    budget, pieces = Budget(), list[dict[str, np.ndarray]]()
    for file in files:
        with episodic.named(file.name):
            pieces.append(_episode(file, budget))
            if any(pieces[-1][key].shape[1:] != pieces[0][key].shape[1:] for key in KEYS):
                raise InputError(
                    f"Its arrays are shaped unlike those of {files[0].name}. Remove it."
                )
    lengths = np.array([len(piece["reward"]) for piece in pieces])
    fields = {key: np.concatenate([piece.pop(key) for piece in pieces]) for key in KEYS}
    fields["episode"] = np.repeat(np.arange(len(files)), lengths)

    def where(row: int) -> str:
        number = fields["episode"][row]
        return f"row {row - lengths[:number].sum()} of {files[number].name}"

    log = flat.as_log(fields, _ROLES, "ExORL, with a file for each 'episode'", where)
    return episodes.transitions(log, action_kind)


def _episode(file: Path, budget: Budget) -> dict[str, np.ndarray]:
    with containers.open_arrays(file, budget) as arrays:
        for key in KEYS:
            if key not in arrays:
                raise InputError(
                    f"It has no '{key}' array, so it is no ExORL episode. Join the files into one."
                )
        found = {key: checks.numeric(key, arrays[key]) for key in KEYS}
    checks.same_length(**found)
    if np.nan_to_num(found["action"][0]).any():
        raise InputError(
            "Its first action is not a dummy of zeros, so it is no ExORL episode. Join the files "
            "into one."
        )
    return found

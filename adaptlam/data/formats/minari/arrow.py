"""Minari's Arrow and Parquet storage, seen as its HDF5 one is: episodes of named arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from adaptlam.data import columnar, containers, parts
from adaptlam.data.budget import Budget
from adaptlam.errors import InputError

_PADDED = ("actions", "rewards", "terminations", "truncations")


def arrow_episodes(folder: Path, budget: Budget) -> Mapping[str, Any]:
    """Each episode is a folder named by its number, whose files have a row per observation."""
    folders = {f"episode_{path.name}": path for path in folder.iterdir() if path.name.isdecimal()}
    return containers.LazyArrays(folders, lambda key: _episode(folders[key], budget))


def _episode(folder: Path, budget: Budget) -> dict[str, Any]:
    if not (files := parts.in_number_order(folder.glob("part-*"))):
        raise InputError("Its folder has no data. Copy the dataset again.")
    wanted = ("observations", *_PADDED)
    table = pa.concat_tables(columnar.read(file, wanted, budget) for file in files)
    episode = {name: columnar.to_numpy(name, table[name]) for name in table.column_names}
    padded = {key: own for key in _PADDED if isinstance(own := episode.get(key), np.ndarray)}
    if any(own[-1:].any() for key, own in padded.items() if key != "actions"):
        raise InputError(
            "Its last row is a step, so it lacks the observation that follows. Add that "
            "observation, or remove the episode."
        )
    return episode | {key: own[:-1] for key, own in padded.items()}

"""Minari's Arrow and Parquet storage, seen as its HDF5 one is: episodes of named arrays."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from adaptlam.data import columnar, containers
from adaptlam.data.budget import Budget
from adaptlam.errors import InputError

_PADDED = ("actions", "rewards", "terminations", "truncations")


class ArrowEpisodes(Mapping[str, Any]):
    """Each episode is a folder named by its number, whose files have a row per observation."""

    def __init__(self, folder: Path, budget: Budget) -> None:
        numbered = (path for path in folder.iterdir() if path.name.isdecimal())
        self._folders = {f"episode_{path.name}": path for path in numbered}
        self._budget = budget

    def __iter__(self) -> Iterator[str]:
        return iter(self._folders)

    def __len__(self) -> int:
        return len(self._folders)

    def __getitem__(self, key: str) -> dict[str, Any]:
        import pyarrow as pa

        # part-10 comes after part-9.
        files = sorted(self._folders[key].glob("part-*"), key=lambda f: (len(f.name), f.name))
        if not files:
            raise InputError("Its folder has no data. Copy the dataset again.")
        with containers.damage_reported():
            wanted = ("observations", *_PADDED)
            table = pa.concat_tables(columnar.read(file, wanted, self._budget) for file in files)
            episode = {name: columnar.to_numpy(name, table[name]) for name in table.column_names}
        last = [episode.get(name) for name in _PADDED[1:]]
        if any(isinstance(column, np.ndarray) and column[-1:].any() for column in last):
            raise InputError(
                "Its last row is a step, so it lacks the observation that follows. Add that "
                "observation, or remove the episode."
            )
        return {
            name: values[:-1] if name in _PADDED and isinstance(values, np.ndarray) else values
            for name, values in episode.items()
        }

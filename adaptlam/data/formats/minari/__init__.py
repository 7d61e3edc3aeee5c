"""Minari datasets in HDF5, Arrow or Parquet. The environment that one names is never built."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from adaptlam.data import checks, containers, episodes
from adaptlam.data.budget import Budget
from adaptlam.data.formats import episodic
from adaptlam.data.formats.minari.arrow import arrow_episodes
from adaptlam.data.formats.minari.spaces import Spaces
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings
from adaptlam.settings.fields import MINARI_ID

MAIN_FILE, _METADATA = "main_data.hdf5", "metadata.json"
_KEYS = ("observations", "actions", "rewards", "terminations", "truncations")


def local_dataset(name: str) -> Path | None:
    """Where Minari keeps the dataset with this id, if it is one."""
    if not re.fullmatch(MINARI_ID, name):
        return None
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    if not (root / name).is_dir():
        raise InputError(
            f"There is no such file, nor such a Minari dataset in {root}. Check the path, or "
            f"run 'minari download {name}'."
        )
    return root / name


def data_folder(path: Path) -> Path | None:
    """From a dataset's folder, its data folder, or the HDF5 file in that."""
    folders = [path.parent] if path.name == MAIN_FILE else [path / "data", path]
    marked = (f for f in folders if (f / _METADATA).is_file() or (f / MAIN_FILE).is_file())
    return next(marked, None)


def is_dataset(data: object) -> bool:
    return hasattr(data, "storage") and hasattr(data, "episode_indices")


def read_folder(
    folder: Path, settings: ReadSettings, chosen: Iterable[int] | None = None
) -> Transitions:
    """`chosen` are the episodes of a `MinariDataset`, which may be some of those on disk."""
    described, budget = folder / _METADATA, Budget()
    metadata = containers.metadata(described) if described.is_file() else {}
    with ExitStack() as stack:
        if (folder / MAIN_FILE).is_file():
            stored = stack.enter_context(containers.open_arrays(folder / MAIN_FILE, budget))
        else:
            stored = arrow_episodes(folder, budget)
        return read(stored, settings, metadata, chosen, budget)


def matches(arrays: Mapping[str, Any]) -> bool:
    first = arrays[f"episode_{numbers[0]}"] if (numbers := _numbers(arrays)) else None
    return isinstance(first, Mapping) and "terminations" in first and "truncations" in first


def read(
    stored: Mapping[str, Any],
    settings: ReadSettings,
    metadata: Mapping[str, Any] | None = None,
    chosen: Iterable[int] | None = None,
    budget: Budget | None = None,
) -> Transitions:
    # Up to Minari 0.4 the metadata is in the file's attributes.
    with containers.damage_reported():
        metadata = metadata or dict(getattr(stored, "attributes", None) or {})
    present, total = _numbers(stored), metadata.get("total_episodes")
    if total is not None and str(total) != str(len(present)):
        raise InputError(
            f"Its metadata counts {total} episodes, but it has {len(present):,}. Copy it again."
        )
    spaces = Spaces(metadata, budget or Budget())

    def episode(number: int) -> episodic.Episode:
        with checks.within(title := f"Episode {number}"):
            group = stored[f"episode_{number}"]
            for key in _KEYS:
                if not isinstance(group, Mapping) or key not in group:
                    raise InputError(f"It has no '{key}'. Remove the episode.")
            own = {"actions": spaces.actions(group["actions"])} | {k: group[k] for k in _KEYS[2:]}
            seen = spaces.observations(group["observations"])
            return title, own | episodic.with_next("observations", seen, len(own["actions"]))

    settings = episodic.declared(settings, spaces.action_kind)
    found = map(episode, present if chosen is None else chosen)
    log = episodic.as_log(found, settings, "Minari", spaces.choices)
    log.warnings += spaces.warnings
    data = spaces.declared(episodes.as_stored(log))
    return replace(data, observation_titles=data.observation_names, lossy=spaces.met_jpeg)


def _numbers(stored: Mapping[str, Any]) -> list[int]:
    found = (re.fullmatch(r"episode_(0|[1-9][0-9]{0,9})", str(key)) for key in stored)
    return sorted(int(match[1]) for match in found if match)

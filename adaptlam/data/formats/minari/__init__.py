"""Minari datasets in HDF5, Arrow or Parquet. The environment that one names is never built."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from adaptlam.data import containers
from adaptlam.data.budget import Budget
from adaptlam.data.formats import episodic
from adaptlam.data.formats.minari.arrow import ArrowEpisodes
from adaptlam.data.formats.minari.spaces import Spaces
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import MINARI_ID, ActionKind

MAX_METADATA_BYTES = 2**26
MAIN_FILE, _METADATA = "main_data.hdf5", "metadata.json"
_KEYS = ("observations", "actions", "rewards", "terminations", "truncations")
_INTERPRETATION = episodic.described(
    "Minari",
    "A step is terminal where 'terminations' is 1. Every other end is a time-out.",
    **dict(zip((*_KEYS[:3], "terminals", "timeouts"), _KEYS, strict=True)),
)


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


def read_dataset(dataset: Any, action_kind: ActionKind | None) -> Transitions:
    """A `MinariDataset`, which may be a selection of the episodes on disk."""
    return read_folder(Path(dataset.storage.data_path), action_kind, dataset.episode_indices)


def read_folder(
    folder: Path, action_kind: ActionKind | None, chosen: Iterable[int] | None = None
) -> Transitions:
    metadata, budget = _metadata(folder / _METADATA), Budget()
    with ExitStack() as stack:
        if (folder / MAIN_FILE).is_file():
            stored = stack.enter_context(containers.open_arrays(folder / MAIN_FILE, budget))
        else:
            stored = ArrowEpisodes(folder, budget)
        return read(stored, action_kind, metadata, chosen, budget)


def matches(arrays: Mapping[str, Any]) -> bool:
    return bool(_numbers(arrays))


def read(
    stored: Mapping[str, Any],
    action_kind: ActionKind | None,
    metadata: Mapping[str, Any] | None = None,
    chosen: Iterable[int] | None = None,
    budget: Budget | None = None,
) -> Transitions:
    # Up to Minari 0.4 the metadata is in the file's attributes.
    metadata = metadata or containers.attributes(stored)
    present, total = _numbers(stored), metadata.get("total_episodes")
    if total is not None and str(total) != str(len(present)):
        raise InputError(
            f"Its metadata counts {total} episodes, but it has {len(present):,}. Copy it again."
        )
    spaces = Spaces(metadata, budget or Budget())

    def episodes() -> Iterator[episodic.Episode]:
        for number in present if chosen is None else chosen:
            with episodic.named(number):
                group = stored[f"episode_{number}"]
                for key in _KEYS:
                    if not isinstance(group, Mapping) or key not in group:
                        raise InputError(f"It has no '{key}'. Remove the episode.")
                seen, actions, *rest = (group[key] for key in _KEYS)
                yield episodic.episode(
                    number, spaces.observations(seen), spaces.actions(actions), *rest
                )

    kind = action_kind or spaces.action_kind
    data = episodic.join(episodes(), kind, _INTERPRETATION, spaces.choices)
    warnings = (*data.warnings, *spaces.warnings)
    return replace(spaces.declared(data), warnings=warnings, lossy=spaces.met_jpeg)


def _numbers(stored: Mapping[str, Any]) -> list[int]:
    found = (re.fullmatch(r"episode_(0|[1-9][0-9]{0,9})", str(key)) for key in stored)
    return sorted(int(match[1]) for match in found if match)


def _metadata(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    if path.stat().st_size > MAX_METADATA_BYTES:
        raise InputError(f"Its {_METADATA} is over {MAX_METADATA_BYTES >> 20} MiB, the limit.")
    with containers.damage_reported():
        return dict(json.loads(path.read_bytes()))

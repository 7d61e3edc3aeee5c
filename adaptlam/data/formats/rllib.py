"""A folder of RLlib's recordings, as Parquet or JSON files at any depth."""

import re
from pathlib import Path

from adaptlam.data import containers, episodes
from adaptlam.data.formats import table
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind, Columns


def recordings(folder: Path) -> list[Path]:
    parquet = table.in_number_order(folder.rglob("*.parquet"))
    return parquet or table.in_number_order(filter(_holds_batches, folder.rglob("*.json")))


def _holds_batches(file: Path) -> bool:
    """Other JSON files, such as a run's settings, may lie beside the recordings."""
    if not file.is_file() or not file.stat().st_size:
        return False
    return bool(re.search(rb'"type": ?"(Sample|MultiAgent)Batch"', containers.head(file)))


def read(
    files: list[Path], action_kind: ActionKind | None, mapping: Columns, encoding: str | None
) -> Transitions:
    if files[0].suffix == ".parquet":
        log = table.parquet_log(files, mapping, "RLlib's Parquet")
    else:
        log = table.json_log(files, mapping, encoding)
    # Only ids that are unique across the files say which rows of different files belong together.
    if len(files) > 1 and not log.has_column("eps_id"):
        raise InputError(
            "It is a folder of tables, but not RLlib's, which have 'eps_id'. Name one file, or "
            "join them into one with an episode column."
        )
    return episodes.transitions(log, action_kind)

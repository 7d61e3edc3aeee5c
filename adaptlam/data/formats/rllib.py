"""A folder of RLlib's recordings, as Parquet or JSON files at any depth."""

import re
from itertools import groupby, pairwise
from pathlib import Path

from adaptlam.data import checks, columnar, containers, episodes
from adaptlam.data.budget import Budget
from adaptlam.data.formats import table
from adaptlam.data.transitions import Transitions
from adaptlam.settings.data import ReadSettings


def chosen(files: list[Path]) -> list[Path]:
    """Only ids that are unique across the files say which of their rows belong together."""
    if not (parquet := [file for file in files if file.suffix == ".parquet"]):
        # Other JSON files, such as a run's settings, may lie beside the recordings.
        texts = (file for file in files if file.suffix == ".json" and file.stat().st_size)
        batches = re.compile(rb'"type": ?"(Sample|MultiAgent)Batch"')
        return [file for file in texts if batches.search(containers.head(file))]
    with checks.within(parquet[0].name):
        return parquet if "eps_id" in columnar.schema(parquet[0]).names else []


def read(files: list[Path], settings: ReadSettings) -> Transitions:
    tables = table.read_files(files, settings, Budget())
    # Unless output_max_rows_per_file is set, each write has all the rows of the one before. A
    # write is a folder, or a file where there is only one folder.
    apart = len({file.parent for file in files}) > 1
    writes = [list(own) for _, own in groupby(files, lambda file: file.parent if apart else file)]
    rows = [table.joined([tables[file] for file in write]) for write in writes]
    repeated = 0
    for write, (own, later) in zip(writes, pairwise(rows), strict=False):
        if later.slice(0, len(own)).equals(own):
            repeated += sum(len(tables.pop(file)) for file in write)
    log = table.joined_log("RLlib's recordings", tables, settings)
    log.dropped |= {"written again by a later file": repeated} if repeated else {}
    return episodes.transitions(log)

"""LeRobot folders. Version 2 has a Parquet file for each episode, and 3 has many in a file."""

import json
from dataclasses import replace
from pathlib import Path

from adaptlam.data import containers, episodes, names
from adaptlam.data.formats import table
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind, Columns

INFO, MAX_INFO_BYTES = "meta/info.json", 2**24


def matches(folder: Path) -> bool:
    return (folder / INFO).is_file()


def read(folder: Path, action_kind: ActionKind | None, mapping: Columns) -> Transitions:
    if (folder / INFO).stat().st_size > MAX_INFO_BYTES:
        raise InputError(f"Its {INFO} is over {MAX_INFO_BYTES >> 20} MiB, the limit.")
    with containers.damage_reported():
        info = json.loads((folder / INFO).read_bytes())
        version, frames = str(info.get("codebase_version")), info.get("total_frames")
        videos = [key for key, own in info.get("features", {}).items() if own["dtype"] == "video"]
    if not version.startswith(("v2.", "v3.")):
        raise InputError(
            f"It is a LeRobot dataset of version {version[:20]}, and v2 and v3 are read. Convert "
            "it with LeRobot's own scripts."
        )
    if not (files := table.in_number_order((folder / "data").rglob("*.parquet"))):
        raise InputError("Its 'data' folder has no Parquet files. Copy the dataset again.")
    log = table.parquet_log(files, mapping, f"LeRobot {version[:20]}")
    if frames is not None and frames != len(log):
        log.warnings.append(
            f"Its {INFO} counts {frames} frames, but its files have {len(log):,}. If you meant to "
            "use all of it, copy it again."
        )
    if videos:
        log.warnings.append(f"Videos are not read, so these were left out: {names.listed(videos)}.")
    data = episodes.transitions(log, action_kind)
    assert data.interpretation
    left_out = (*data.interpretation.left_out, *videos)
    if isinstance(fps := info.get("fps"), int | float) and 1e-9 < fps < 1e9:
        data = replace(data, period=1 / fps)
    return replace(data, interpretation=replace(data.interpretation, left_out=left_out))

"""LeRobot folders. Version 2 has a Parquet file for each episode, and 3 has many in a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from adaptlam.data import containers, episodes, names, parts
from adaptlam.data.budget import Budget
from adaptlam.data.formats import table
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

INFO = "meta/info.json"


def matches(folder: Path) -> bool:
    return (folder / INFO).is_file()


def read(folder: Path, settings: ReadSettings) -> Transitions:
    info = containers.metadata(folder / INFO)
    with containers.damage_reported():
        version, frames = str(info.get("codebase_version")), info.get("total_frames")
        videos = [key for key, own in info.get("features", {}).items() if own["dtype"] == "video"]
        joints = _joints(info.get("features", {}))
    if not version.startswith(("v2.", "v3.")):
        raise InputError(
            f"It is a LeRobot dataset of version {version[:20]}, and v2 and v3 are read. Convert "
            "it with LeRobot's own scripts."
        )
    if not (files := [f for f in parts.in_folder(folder / "data") if f.suffix == ".parquet"]):
        raise InputError("Its 'data' folder has no Parquet files. Copy the dataset again.")
    if isinstance(fps := info.get("fps"), int | float) and 1e-9 < fps < 1e9:
        settings = settings.model_copy(update={"period": 1 / fps})
    tables = table.read_files(files, settings, Budget())
    log = table.joined_log(f"LeRobot {version[:20]}", tables, settings)
    if frames is not None and frames != len(log):
        log.warnings.append(
            f"Its {INFO} counts {frames} frames, but its files have {len(log):,}. If you meant to "
            "use all of it, copy it again."
        )
    if videos:
        log.not_read += videos
        log.warnings.append(f"Videos are not read, so these were left out: {names.listed(videos)}.")
    data = episodes.transitions(log)
    return replace(
        data,
        period=data.period or settings.period,
        observation_titles=tuple(joints.get(own, own) for own in data.observation_titles),
        action_titles=tuple(joints.get(own, own) for own in data.action_titles),
    )


def _joints(features: dict[str, Any]) -> dict[str, str]:
    """A title with the joint's name for each element, as `action.wrist` for `action[2]`."""
    found: dict[str, str] = {}
    for key, feature in features.items():
        listed = [str(own) for _, part in names.leaves(feature.get("names")) for own in part or ()]
        found |= {f"{key}[{place}]": f"{key}.{joint}" for place, joint in enumerate(listed)}
    return found

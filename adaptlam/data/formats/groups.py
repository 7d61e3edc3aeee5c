"""A numbered group for each episode, as robomimic's `data/demo_0` and ManiSkill's `traj_0`."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from adaptlam.data import checks, episodes, names, roles
from adaptlam.data.episodes import flags
from adaptlam.data.formats import episodic
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings


def matches(arrays: Mapping[str, Any]) -> bool:
    return next(_groups(arrays), None) is not None


def _groups(arrays: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if roles.named_in(list(map(str, arrays)), {}):
        return
    holder = data if "data" in arrays and isinstance(data := arrays["data"], Mapping) else arrays
    numbered = {key: re.fullmatch(r"\D*([0-9]{1,10})", str(key)) for key in holder}
    for _, key in sorted((int(match[1]), key) for key, match in numbered.items() if match):
        if isinstance(group := holder[key], Mapping):
            yield str(key), group


def read(arrays: Mapping[str, Any], settings: ReadSettings) -> Transitions:
    """The observation is every part but the images, or the parts that --columns names."""
    groups = dict(_groups(arrays))
    first = next(iter(groups.values()))
    if "states" in first and "obs" not in first and "data" in arrays:
        raise InputError(
            "Its demonstrations have no 'obs'. Extract the observations from the simulator's "
            "states with robomimic's dataset_states_to_obs.py."
        )
    found = roles.of_arrays(list(first), settings.columns)
    key, keys = found.titles("observations")[0], [found.header[place] for place in found.used]
    wanted = () if "observations" in found.stated else settings.columns.get("observations", ())
    parts, images = _chosen(first[key], wanted)

    def episode(name: str, group: Mapping[str, Any]) -> episodic.Episode:
        with checks.within(name):
            own = {title: group[title] for title in keys if title in group}
            for title in own.keys() & {key, *found.titles("next_observations")} if parts else ():
                own[title] = {part: own[title][part] for part in parts if part in own[title]}
                # A lone image keeps its shape.
                if len(parts) == 1 and checks.numeric(title, own[title].get(parts[0])).ndim > 3:
                    own[title] = own[title][parts[0]]
            steps = len(checks.numeric("actions", own.get(found.titles("actions")[0])))
            seen = next(names.leaves(own.get(key)), ("", None))[1]
            if len(checks.numeric(key, seen)) > steps:
                own |= episodic.with_next(key, own[key], steps)
        return name, own

    stored = (episode(name, group) for name, group in groups.items())
    log = episodic.as_log(stored, settings, "a group for each episode")
    log.roles.stated |= {"observations"} if wanted and not images else set()
    log.not_read += [f"{key}/{part}" for part in (first[key] if parts else ()) if part not in parts]
    log.not_read += [title for title in first if title not in keys]
    flags.keep_on_last_rows(log)
    if images:
        log.warnings.append(
            f"The images were left out of the observation: {names.listed(images)}. To use one "
            "alone, pass --columns observations=NAME."
        )
    return episodes.transitions(log)


def _chosen(seen: Any, wanted: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The parts to read, and the images that are left out for want of a choice."""
    keys = sorted(seen) if isinstance(seen, Mapping) else []
    patterns = [name.removeprefix("obs/") for name in wanted]
    if named := [key for key in keys if any(fnmatchcase(key, name) for name in patterns)]:
        for name in patterns:
            if not any(fnmatchcase(key, name) for key in keys):
                raise InputError(f"Its observations have no '{name}', only {names.listed(keys)}.")
        return named, []
    images = [key for key in keys if getattr(seen[key], "ndim", 0) > 3 and len(keys) > 1]
    if images and len(images) == len(keys):
        raise InputError(
            f"Its observations have no vectors, only {names.listed(keys)}. Choose one image with "
            "--columns observations=NAME."
        )
    return [key for key in keys if key not in images], images

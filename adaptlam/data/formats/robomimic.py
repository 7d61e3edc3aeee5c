"""robomimic's HDF5 files, with a group `data/demo_<i>` for each demonstration."""

import re
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from adaptlam.data import checks, episodes, names
from adaptlam.data.episodes import flags
from adaptlam.data.formats import episodic, flat
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind, Columns

_OBSERVED, _OUTCOMES = ("obs", "next_obs"), ("actions", "rewards", "dones")


def matches(arrays: Mapping[str, Any]) -> bool:
    return "data" in arrays and "rewards" not in arrays and bool(_demos(arrays["data"]))


def _demos(group: Any) -> list[str]:
    keys = group if isinstance(group, Mapping) else ()
    found = [key for key in keys if re.fullmatch(r"demo_[0-9]{1,10}", str(key))]
    return sorted(found, key=lambda key: int(key[5:]))


def read(
    arrays: Mapping[str, Any], action_kind: ActionKind | None, mapping: Columns
) -> Transitions:
    """The observation is every part but the images, or the parts that `mapping` names."""
    group = arrays["data"]
    demos = {name: group[name] for name in _demos(group)}
    first = next(iter(demos.values()))
    if not isinstance(first, Mapping) or "obs" not in first:
        raise InputError(
            "Its demonstrations have no 'obs'. Extract the observations from the simulator's "
            "states with robomimic's dataset_states_to_obs.py."
        )
    parts, images = _chosen(first["obs"], mapping.get("observations", ()))
    wanted = (*_OUTCOMES, "costs", *(name for own in mapping.values() for name in own))
    keys = [key for key in first if key in wanted and key not in _OBSERVED]
    paths = [(key, part) for key in _OBSERVED if key in first for part in parts]
    paths += [(key, "") for key in keys]
    pieces: list[dict] = []
    for name, demo in demos.items():
        with episodic.named(name):
            pieces.append(_arrays(demo, paths, pieces[:1]))
    joined = {path: np.concatenate([piece[path] for piece in pieces]) for path in paths}
    lengths = np.array([len(piece[paths[0]]) for piece in pieces])
    del pieces
    fields: dict[str, Any] = {"episode": np.repeat(np.arange(len(lengths)), lengths)}
    for (key, part), values in joined.items():
        # A lone image keeps its shape.
        if part and (len(parts) > 1 or values.ndim < 4):
            fields.setdefault(key, {})[part] = values
        else:
            fields[key] = values

    def where(row: int) -> str:
        number = fields["episode"][row]
        return f"row {row - lengths[:number].sum()} of {list(demos)[number]}"

    others = {role: own for role, own in mapping.items() if role != "observations"}
    log = flat.as_log(fields, others, "robomimic", where)
    flags.keep_on_last_rows(log)
    if images:
        log.warnings.append(
            f"The images were left out of the observation: {names.listed(images)}. To use one "
            "alone, pass --columns observations=NAME."
        )
    data = episodes.transitions(log, action_kind)
    assert data.interpretation
    roles = data.interpretation.roles | {"episode": ("data/demo_*",)}
    roles["observations"] = tuple(f"obs/{part}".rstrip("/") for part in parts)
    unused = [f"obs/{part}" for part in first["obs"] if part not in parts] if parts != [""] else []
    unused += [key for key in first if key not in (*keys, *_OBSERVED)]
    interpretation = replace(
        data.interpretation,
        roles=roles,
        left_out=tuple(unused),
        episodes=("Each demonstration is an episode.",),
    )
    return replace(data, interpretation=interpretation)


def _chosen(seen: Any, wanted: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The parts to read, and the images that are left out for want of a choice."""
    if not isinstance(seen, Mapping):
        return [""], []
    keys = sorted(seen)
    patterns = [name.removeprefix("obs/") for name in wanted]
    if named := [key for key in keys if any(fnmatchcase(key, name) for name in patterns)]:
        for name in patterns:
            if not any(fnmatchcase(key, name) for key in keys):
                raise InputError(f"Its 'obs' has no '{name}'. It has {names.listed(keys)}.")
        return named, []
    images = [key for key in keys if checks.numeric(key, seen[key]).ndim > 3]
    if len(images) == len(keys) != 1:
        raise InputError(
            f"Its 'obs' has no vectors; it has {names.listed(keys) or 'nothing'}. Choose one image "
            "with --columns observations=NAME."
        )
    return ([key for key in keys if key not in images], images) if len(keys) > 1 else (keys, [])


def _arrays(demo: Any, paths: list[tuple[str, str]], like: list[dict]) -> dict:
    """The arrays of one demonstration, which must be shaped `like` an earlier one's."""
    found, titles = {}, {path: "/".join(filter(None, path)) for path in paths}
    for path, title in titles.items():
        node = demo
        for key in filter(None, path):
            if not isinstance(node, Mapping) or key not in node:
                raise InputError(f"It has no '{title}'. Remove the episode.")
            node = node[key]
        found[path] = checks.numeric(title, node)
        if like and found[path].shape[1:] != like[0][path].shape[1:]:
            raise InputError(f"Its '{title}' has another shape than the first episode's. Mend it.")
    checks.same_length(**{titles[path]: values for path, values in found.items()})
    return found

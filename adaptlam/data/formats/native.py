"""The layout that `collect` writes: the flat one, plus a version and the action space.

Images are stored once each in 'frames', with 'frame_index' and 'next_frame_index' in place of
'observations' and 'next_observations'.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from adaptlam.data import checks, containers, controllers, episodes, observations
from adaptlam.data.formats import flat
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings
from adaptlam.settings.fields import ActionKind

FORMAT = 1
FORMAT_KEY = "adaptlam_format"
_WEIGHTS, _CONTROLLERS = "row_weights", "controllers"
_LAYOUT = "adaptlam's own arrays"
_STEPS = (
    "observations",
    "next_observations",
    "actions",
    "rewards",
    "terminals",
    "timeouts",
    "costs",
)


@dataclass(frozen=True)
class _About:
    """Stored as the bytes of a JSON object."""

    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    lossy: bool = False
    observation_titles: tuple[str, ...] = ()
    action_titles: tuple[str, ...] = ()
    period: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    has_rewards: bool = True


def to_arrays(data: Transitions) -> dict[str, np.ndarray]:
    arrays = {
        FORMAT_KEY: np.array([FORMAT]),
        "actions": data.actions,
        "rewards": data.rewards,
        "terminals": data.terminated,
        "timeouts": data.truncated,
        "action_size": np.array([data.action_size]),
    }
    for key in ("costs", "action_bounds"):
        if (values := getattr(data, key)) is not None:
            arrays[key] = values
    if data.weights is not None:
        arrays[_WEIGHTS] = data.weights
    if data.controllers is not None:
        arrays[_CONTROLLERS] = np.char.encode(data.controllers)
    about = _About(**{field.name: getattr(data, field.name) for field in fields(_About)})
    if about != _About():
        arrays["about"] = np.frombuffer(TypeAdapter(_About).dump_json(about), np.uint8)
    if data.observation_kind == "image":
        return arrays | {
            "frames": data.frames,
            "frame_index": data.frame_index,
            "next_frame_index": data.next_frame_index,
        }
    return arrays | {"observations": data.observations, "next_observations": data.next_observations}


def matches(arrays: Mapping[str, Any]) -> bool:
    return FORMAT_KEY in arrays


def read(arrays: Mapping[str, Any], settings: ReadSettings) -> Transitions:
    version = checks.column(FORMAT_KEY, arrays[FORMAT_KEY])[0]
    if version != FORMAT:
        raise InputError(f"It has dataset format {version}, not {FORMAT}. Upgrade adaptlam.")
    actions = checks.numbers("actions", _need(arrays, "actions"))
    stored_kind: ActionKind = "discrete" if actions.dtype.kind in "iu" else "continuous"
    stated: dict[str, Any] = {"columns": {}, "action_kind": settings.stated_kind or stored_kind}
    settings = settings.model_copy(update=stated)
    data = (_read_images if "frames" in arrays else _read_rows)(arrays, settings)
    if "about" in arrays:
        with containers.damage_reported():
            about = TypeAdapter(_About).validate_json(bytes(arrays["about"]))
        observed = {len(about.observation_names), len(about.observation_titles)}
        acted = {len(about.action_names), len(about.action_titles)}
        if observed - {0, *data.observation_shape[:1]} or acted - {0, actions[0].size}:
            raise InputError("'about' names other columns than the arrays have. Remove it.")
        data = replace(data, **asdict(about))
    if _WEIGHTS in arrays:
        weights = checks.column(_WEIGHTS, arrays[_WEIGHTS]).astype(np.float32)
        checks.same_length(rewards=data.rewards, row_weights=weights)
        data = replace(data, weights=weights)
    if _CONTROLLERS in arrays:
        with containers.damage_reported():
            made_by = np.char.decode(np.ravel(arrays[_CONTROLLERS]), errors="replace")
        checks.same_length(rewards=data.rewards, controllers=made_by)
        data = replace(data, controllers=controllers.named(_CONTROLLERS, made_by))
    if data.action_kind != stored_kind:
        return data
    if stored_kind == "discrete":
        declared = checks.column("action_size", _need(arrays, "action_size"))[:1]
        highest = checks.categories("action_size", declared - 1, "remove the array")[0]
        return replace(data, action_size=max(data.action_size, int(highest) + 1))
    if "action_bounds" not in arrays:
        return data
    bounds = checks.numbers("action_bounds", arrays["action_bounds"]).astype(np.float32)
    if bounds.shape != (2, data.action_size):
        raise InputError(
            f"'action_bounds' has shape {bounds.shape}, not (2, {data.action_size}). Remove it."
        )
    # The arrays may have been edited since they were collected.
    return data.within(bounds)


def _read_rows(arrays: Mapping[str, Any], settings: ReadSettings) -> Transitions:
    present = {key: arrays[key] for key in _STEPS if key in arrays}
    return episodes.as_stored(flat.as_log(present, settings, _LAYOUT))


def _read_images(arrays: Mapping[str, Any], settings: ReadSettings) -> Transitions:
    frames = observations.canonical("frames", checks.numbers("frames", arrays["frames"]))
    keys = ("frame_index", "next_frame_index", "timeouts")
    stored = {key: checks.column(key, _need(arrays, key)) for key in keys}
    checks.same_length(**stored)
    for key in keys[:2]:
        if stored[key].dtype.kind not in "iu" or not 0 <= stored[key].min() <= stored[
            key
        ].max() < len(frames):
            raise InputError(f"'{key}' points outside 'frames'. Collect the dataset again.")
    index, next_index = (stored[key].astype(np.int64) for key in keys[:2])
    # The frames may be mapped from disk, so zeros stand in for them while the rest is checked.
    rows = {key: arrays[key] for key in _STEPS[2:] if key in arrays}
    rows |= dict.fromkeys(_STEPS[:2], np.zeros((len(index), 1)))
    log = flat.as_log(rows, settings.model_copy(update={"bad_readings": "refuse"}), _LAYOUT)
    log["cut"] = np.append(next_index[:-1] != index[1:], True)
    data, frames = episodes.as_stored(log), np.ascontiguousarray(frames)
    return replace(data, frames=frames, frame_index=index, next_frame_index=next_index)


def _need(arrays: Mapping[str, Any], key: str) -> Any:
    if key not in arrays:
        raise InputError(f"It has '{FORMAT_KEY}' but no '{key}'. Collect the dataset again.")
    return arrays[key]

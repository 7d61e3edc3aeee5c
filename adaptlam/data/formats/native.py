"""The layout that `collect` writes: the flat one, plus a version and the action space.

Images are stored once each in 'frames', with 'frame_index' and 'next_frame_index' in place of
'observations' and 'next_observations'.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from adaptlam.data import checks, containers, episodes, observations
from adaptlam.data.episodes.log import OBSERVED
from adaptlam.data.formats import flat
from adaptlam.data.outcomes import Outcomes
from adaptlam.data.transitions import Interpretation, Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind

FORMAT = 1
FORMAT_KEY = "adaptlam_format"
_WEIGHTS = "row_weights"
_LAYOUT = "adaptlam's own arrays"
_OUTCOMES = ("actions", "rewards", "terminals", "timeouts")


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


def read(arrays: Mapping[str, Any], action_kind: ActionKind | None) -> Transitions:
    version = checks.column(FORMAT_KEY, arrays[FORMAT_KEY])[0]
    if version != FORMAT:
        raise InputError(f"It has dataset format {version}, not {FORMAT}. Upgrade adaptlam.")
    actions = checks.numbers("actions", _need(arrays, "actions"))
    stored_kind: ActionKind = "discrete" if actions.dtype.kind in "iu" else "continuous"
    reader = _read_images if "frames" in arrays else _read_rows
    data = reader(arrays, action_kind or stored_kind)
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


def _read_rows(arrays: Mapping[str, Any], action_kind: ActionKind | None) -> Transitions:
    present = [key for key in (*_OUTCOMES, *OBSERVED, "costs") if key in arrays]
    log = flat.as_log({key: arrays[key] for key in present}, {}, _LAYOUT)
    return episodes.as_stored(log, action_kind)


def _read_images(arrays: Mapping[str, Any], action_kind: ActionKind | None) -> Transitions:
    frames = observations.canonical("frames", checks.numbers("frames", arrays["frames"]))
    keys = ("frame_index", "next_frame_index", *_OUTCOMES)
    stored = {key: checks.numbers(key, _need(arrays, key)) for key in keys}
    if "costs" in arrays:
        stored["costs"] = checks.numbers("costs", arrays["costs"])
    checks.same_length(**stored)
    indices = [checks.column(key, stored[key]) for key in keys[:2]]
    for key, index in zip(keys, indices, strict=False):
        if index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= len(frames):
            raise InputError(f"'{key}' points outside 'frames'. Collect the dataset again.")
    index, next_index = (index.astype(np.int64) for index in indices)
    outcomes = Outcomes.checked(
        stored["actions"],
        checks.column("rewards", stored["rewards"]),
        checks.flags("terminals", stored["terminals"]),
        checks.flags("timeouts", stored["timeouts"])
        | np.append(next_index[:-1] != index[1:], True),
        action_kind,
        checks.column("costs", stored["costs"]) if "costs" in stored else None,
    )
    data = outcomes.with_frames(np.ascontiguousarray(frames), index, next_index)
    interpretation = Interpretation(
        _LAYOUT,
        {"observations": ("frames",)} | {key: (key,) for key in stored if key not in keys[:2]},
        episodes=("An episode ends where 'terminals' is 1 or 'timeouts' is 1.",),
        terminals="A step is terminal where 'terminals' is 1. Every other end is a time-out.",
    )
    return replace(data, interpretation=interpretation)


def _need(arrays: Mapping[str, Any], key: str) -> Any:
    if key not in arrays:
        raise InputError(f"It has '{FORMAT_KEY}' but no '{key}'. Collect the dataset again.")
    return arrays[key]

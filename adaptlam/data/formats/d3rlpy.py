"""d3rlpy's HDF5 files and replay buffers, which keep no observation after an episode's end."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np

from adaptlam.data import checks, episodes
from adaptlam.data.formats import episodic, flat
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

_KEYS = ("observations", "actions", "rewards", "terminated")


def matches(arrays: Mapping[str, Any]) -> bool:
    return "num_episodes" in arrays or "episode_terminals" in arrays


def read(arrays: Mapping[str, Any], settings: ReadSettings) -> Transitions:
    if "num_episodes" in arrays:
        return _join(_stored(arrays), episodic.declared(settings))
    # Version 1 is flat.
    if "discrete_action" in arrays:
        discrete = checks.flags("discrete_action", np.ravel(arrays["discrete_action"]))[0]
        settings = episodic.declared(settings, "discrete" if discrete else "continuous")
    fields = {key: arrays[key] for key in (*_KEYS[:3], "terminals") if key in arrays}
    fields["timeouts"] = arrays["episode_terminals"]
    log = flat.as_log(fields, episodic.declared(settings), "d3rlpy, version 1")
    # Its time-outs are set at terminal steps too, as the format means them to be.
    log.roles.stated.add("timeouts")
    return episodes.as_stored(log)


def is_buffer(data: object) -> bool:
    return hasattr(data, "episodes") and hasattr(data, "dataset_info")


def read_buffer(buffer: Any, settings: ReadSettings) -> Transitions:
    discrete = buffer.dataset_info.action_space.name == "DISCRETE"
    settings = episodic.declared(settings, "discrete" if discrete else "continuous")
    stored = ([getattr(episode, key) for key in _KEYS] for episode in buffer.episodes)
    return _join(stored, settings, int(buffer.dataset_info.action_size) if discrete else 0)


def _stored(arrays: Mapping[str, Any]) -> Iterator[list[Any]]:
    def entry(key: str) -> Any:
        if key in arrays:
            return arrays[key]
        parts = takewhile(arrays.__contains__, (f"{key}_{j}" for j in count()))
        if found := [arrays[part] for part in parts]:
            return found
        raise InputError(f"It has no '{key}' array. Dump the buffer again.")

    for i in range(int(checks.numbers("num_episodes", np.ravel(arrays["num_episodes"]))[0])):
        yield [entry(f"{key}_{i}") for key in _KEYS]


def _join(stored: Iterable[list[Any]], settings: ReadSettings, choices: int = 0) -> Transitions:
    def episode(seen: Any, actions: Any, rewards: Any, ended: Any) -> dict[str, Any]:
        seen = tuple(seen) if isinstance(seen, list) else seen
        flags = episodic.on_last_step(checks.numeric("terminated", [ended]), np.size(rewards))
        return dict(zip(_KEYS, (seen, actions, rewards, flags), strict=True))

    named = ((f"Episode {i}", episode(*own)) for i, own in enumerate(stored))
    data = episodes.as_stored(episodic.as_log(named, settings, "d3rlpy"))
    if data.action_kind == "continuous":
        return data
    return replace(data, action_size=max(int(data.actions.max()) + 1, choices))

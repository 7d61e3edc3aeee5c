"""d3rlpy's HDF5 files and replay buffers, which keep no observation after an episode's end."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np

from adaptlam.data import checks, episodes, observations
from adaptlam.data.episodes.successors import UNKNOWN, UNKNOWN_ROWS
from adaptlam.data.formats import episodic, flat
from adaptlam.data.outcomes import lost_reward
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind

_KEYS = ("observations", "actions", "rewards", "terminated")
_INTERPRETATION = episodic.described(
    "d3rlpy",
    "An episode's last step is terminal where 'terminated' is 1.",
    **dict(zip(flat.D4RL_NAMES, _KEYS, strict=True)),
)


def matches(arrays: Mapping[str, Any]) -> bool:
    return "num_episodes" in arrays or "episode_terminals" in arrays


def read(arrays: Mapping[str, Any], action_kind: ActionKind | None) -> Transitions:
    if "num_episodes" in arrays:
        return _join(_stored(arrays), action_kind)
    # Version 1 is flat.
    if action_kind is None and "discrete_action" in arrays:
        discrete = checks.flags("discrete_action", np.ravel(arrays["discrete_action"]))[0]
        action_kind = "discrete" if discrete else "continuous"
    fields = {key: arrays[key] for key in (*flat.D4RL_NAMES, "episode_terminals") if key in arrays}
    log = flat.as_log(fields, {"timeouts": ("episode_terminals",)}, "d3rlpy, version 1")
    return episodes.as_stored(log, action_kind)


def is_buffer(data: object) -> bool:
    return hasattr(data, "episodes") and hasattr(data, "dataset_info")


def read_buffer(buffer: Any, action_kind: ActionKind | None) -> Transitions:
    info = buffer.dataset_info
    declared: ActionKind = "discrete" if info.action_space.name == "DISCRETE" else "continuous"
    stored = ([getattr(episode, key) for key in _KEYS] for episode in buffer.episodes)
    data = _join(stored, action_kind or declared)
    if data.action_kind == declared == "discrete":
        return replace(data, action_size=max(data.action_size, int(info.action_size)))
    return data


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


def _join(stored: Iterable[list[Any]], action_kind: ActionKind | None) -> Transitions:
    lost: list[float] = []
    data = episodic.join(_episodes(stored, lost), action_kind, _INTERPRETATION)
    interpretation = replace(_INTERPRETATION, dropped={UNKNOWN: len(lost)} if lost else {})
    notes = lost_reward(np.array(lost), data.rewards, UNKNOWN_ROWS)
    return replace(data, warnings=(*data.warnings, *notes), interpretation=interpretation)


def _episodes(stored: Iterable[list[Any]], lost: list[float]) -> Iterator[episodic.Episode]:
    """Adds to `lost` the reward of each step that is dropped."""
    for i, (seen, actions, rewards, terminated) in enumerate(stored):
        with episodic.named(i):
            parts = observations.parts(_KEYS[0], tuple(seen) if isinstance(seen, list) else seen)
            actions, rewards = checks.numbers("actions", actions), checks.column("rewards", rewards)
            checks.same_length(
                observations=next(iter(parts.values())), actions=actions, rewards=rewards
            )
            if ended := checks.flags("terminated", np.ravel(terminated))[0]:
                # Nothing is bootstrapped from it, so any observation will do.
                parts = {key: np.concatenate([part, part[-1:]]) for key, part in parts.items()}
            else:
                lost.append(rewards[-1])
                actions, rewards = actions[:-1], rewards[:-1]
            if len(rewards):
                yield episodic.episode(i, parts, actions, rewards, ended)

"""The flat layout of D4RL: one array per field and one row per transition."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from adaptlam.data import actions as action_forms
from adaptlam.data import checks, episodes
from adaptlam.data import observations as observation_forms
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind

REQUIRED = ("observations", "actions", "rewards", "terminals")
NAMES = {
    "observations": ("observations", "obs"),
    "actions": ("actions",),
    "rewards": ("rewards",),
    "terminals": ("terminals", "terminations", "terminated"),
    "timeouts": ("timeouts", "truncations", "truncated"),
    "next_observations": ("next_observations", "next_obs"),
    "costs": ("costs",),
}


@dataclass
class Steps:
    """The checked arrays of a dataset, apart from its observations."""

    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    ends: np.ndarray
    warnings: list[str]
    costs: np.ndarray | None = None

    @classmethod
    def read(cls, fields: Mapping[str, np.ndarray], action_kind: ActionKind | None) -> "Steps":
        actions, warnings = action_forms.canonical(fields["actions"], action_kind)
        rewards = checks.column("rewards", fields["rewards"]).astype(np.float32)
        terminated = checks.flags("terminals", fields["terminals"])
        ends = terminated.copy()
        if "timeouts" in fields:
            ends |= checks.flags("timeouts", fields["timeouts"])
        ends[-1] = True
        costs = None
        if "costs" in fields:
            costs = checks.column("costs", fields["costs"]).astype(np.float32)
        return cls(actions, rewards, terminated, ends, warnings, costs)

    def with_frames(
        self, frames: np.ndarray, index: np.ndarray, next_index: np.ndarray
    ) -> Transitions:
        discrete = self.actions.ndim == 1
        return Transitions(
            frames=frames,
            frame_index=index,
            next_frame_index=next_index,
            actions=self.actions,
            rewards=self.rewards,
            costs=self.costs,
            terminated=self.terminated,
            truncated=self.ends & ~self.terminated,
            action_size=int(self.actions.max()) + 1 if discrete else self.actions.shape[1],
            warnings=tuple(self.warnings),
        )


def read(arrays: Mapping[str, Any], action_kind: ActionKind | None) -> Transitions:
    keys = _find(arrays)
    frames, columns = {}, {}
    for name in (name for name in ("observations", "next_observations") if name in keys):
        parts = observation_forms.parts(keys[name], arrays[keys[name]])
        frames[name], columns[name] = observation_forms.joined(name, parts)
    fields = {
        name: checks.numbers(key, arrays[key]) for name, key in keys.items() if name not in frames
    }
    checks.same_length(**frames, **fields)
    observations, steps = frames["observations"], Steps.read(fields, action_kind)

    if (following := frames.get("next_observations")) is not None:
        if columns["next_observations"] != columns["observations"]:
            raise InputError("'next_observations' has other parts than 'observations'. Match them.")
        if following.shape != observations.shape:
            raise InputError(
                f"'next_observations' has shape {following.shape} but 'observations' has "
                f"{observations.shape}. Store both in the same form."
            )
        resets = episodes.unflagged_resets(observations, following, steps.ends)
        steps.ends |= resets
        steps.warnings += _reset_warnings(resets)
    elif len(leaps := episodes.jumps(observations, steps.ends)):
        steps.warnings.append(
            f"The observation jumps after {len(leaps):,} rows that have no end flag, first at row "
            f"{leaps[0]}. If those are resets, flag them in 'timeouts' or add 'next_observations'."
        )

    data = steps.with_frames(*observation_forms.share(observations, following, steps.ends))
    data = replace(data, observation_names=columns["observations"])
    if following is not None or not data.truncated.any():
        return data
    if data.truncated.all():
        raise InputError("No row is followed by another of its episode. Add 'next_observations'.")
    # Nothing says where a truncated episode's last step led.
    return data.take(np.flatnonzero(~data.truncated))


def _find(arrays: Mapping[str, Any]) -> dict[str, str]:
    """The key under which each field is stored."""
    keys = [key for key in arrays if isinstance(key, str)]
    found = {}
    for name, spellings in NAMES.items():
        if present := [key for key in spellings if key in keys]:
            found[name] = present[0]
    spare = {key.lower(): key for key in keys if key not in found.values()}
    for name, spellings in NAMES.items():
        if name in found or name == "costs":
            continue
        # Passing over a misspelt optional array would join episodes without a word.
        for spelling in spellings:
            if close := get_close_matches(spelling, list(spare), n=1, cutoff=0.85):
                raise InputError(f"There is an array '{spare[close[0]]}'. Rename it to '{name}'.")
        if name in REQUIRED:
            raise InputError(
                f"There is no '{name}' array; it has {', '.join(keys[:12]) or 'no arrays'}. "
                f"A dataset needs {', '.join(REQUIRED)}."
            )
    return found


def _reset_warnings(resets: np.ndarray) -> list[str]:
    if resets.mean() > 0.5:
        return [
            "Most rows do not continue the row before, so the data looks shuffled and each row "
            "counts as an episode. Neighbouring steps can then fall on both sides of a held-out "
            "split, which lowers the predicted λ. Keep rows in order if you can."
        ]
    if resets.any():
        return [
            f"{np.count_nonzero(resets):,} resets have no end flag, first at row "
            f"{resets.argmax()}; they were read as time-outs."
        ]
    return []

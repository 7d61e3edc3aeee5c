"""What the formats that store whole episodes have in common."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adaptlam.data import checks, error_codes, names, observations
from adaptlam.data.outcomes import Outcomes
from adaptlam.data.transitions import Interpretation, Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind


@dataclass(frozen=True)
class Episode:
    """T checked steps, and T + 1 observations in their parts."""

    name: str
    parts: dict[str, np.ndarray]
    fields: dict[str, np.ndarray]


@contextmanager
def named(name: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Episode {name}: {error}") from None


def episode(
    name: object, seen: Any, actions: Any, rewards: Any, terminals: Any, timeouts: Any = False
) -> Episode:
    """A single flag in place of an array is that of the last step. Call it within `named`."""
    fields = {"actions": checks.numbers("actions", actions)}
    fields["rewards"] = checks.column("rewards", rewards)
    steps = len(fields["rewards"])
    for key, flags in (("terminals", terminals), ("timeouts", timeouts)):
        per_step = np.append(np.zeros(steps - 1), flags) if np.ndim(flags) == 0 else flags
        fields[key] = checks.flags(key, per_step)
    checks.same_length(**fields)
    fields["timeouts"][-1] = True
    parts = observations.parts("observations", seen)
    if (count := len(next(iter(parts.values())))) != steps + 1:
        raise InputError(
            f"It has {count:,} observations for {steps:,} steps, and should have one more than "
            "steps. Add the last observation, or remove the episode."
        )
    return Episode(str(name), parts, fields)


def described(layout: str, terminals: str, /, **arrays: str) -> Interpretation:
    """That of a format which stores each episode apart, with the array that has each role."""
    return Interpretation(
        layout,
        {role: (name,) for role, name in arrays.items()},
        episodes=("The format stores each episode apart.",),
        terminals=terminals,
    )


def join(
    episodes: Iterable[Episode],
    kind: ActionKind | None,
    interpretation: Interpretation,
    choices: names.Choices | None = None,
) -> Transitions:
    found = list(episodes)
    if not found:
        raise InputError("It has no transitions. Collect it again.")
    first = found[0]
    for other in found:
        if _shapes(other) != _shapes(first):
            raise InputError(
                f"Episode {other.name} has {_shapes(other)}, but episode {first.name} has "
                f"{_shapes(first)}. Give them one shape."
            )
    fields = {key: np.concatenate([e.fields[key] for e in found]) for key in first.fields}
    parts = {key: np.concatenate([e.parts[key] for e in found]) for key in first.parts}
    lengths = [len(e.fields["rewards"]) for e in found]
    titles = [e.name for e in found]
    del found, first, other
    frames, columns = observations.joined("observations", parts, choices)
    index = np.arange(sum(lengths)) + np.repeat(np.arange(len(lengths)), lengths)
    outcomes = Outcomes.checked(
        fields["actions"], fields["rewards"], fields["terminals"], fields["timeouts"], kind
    )
    if frames.ndim == 2:
        outcomes.warnings += _error_codes("observations", frames, titles, np.add(lengths, 1))
    for key in ("actions", "rewards"):
        outcomes.warnings += _error_codes(key, fields[key], titles, np.array(lengths))
    data = outcomes.with_frames(*observations.distinct(frames, index, index + 1))
    return replace(
        data, observation_names=columns, observation_titles=columns, interpretation=interpretation
    )


def _error_codes(key: str, values: np.ndarray, titles: list[str], lengths: np.ndarray) -> list[str]:
    def where(row: int) -> str:
        episode = int(np.searchsorted(lengths.cumsum(), row, "right"))
        return f"row {row - lengths[:episode].sum()} of episode {titles[episode]}"

    def title(column: int) -> str:
        return f"{key}[{column}]" if values[0].size > 1 else key

    return error_codes.warnings(values, title, where, key == "rewards")


def _shapes(episode: Episode) -> str:
    seen = [f"{key} {part.shape[1:]}".strip() for key, part in episode.parts.items()]
    return f"observations {', '.join(seen)} and actions {episode.fields['actions'].shape[1:]}"

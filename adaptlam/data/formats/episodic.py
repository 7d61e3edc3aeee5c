"""What the formats that store each episode apart have in common."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from adaptlam.data import checks, names
from adaptlam.data.episodes.log import Log, located
from adaptlam.data.formats import flat
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings
from adaptlam.settings.fields import ActionKind

Episode = tuple[str, Mapping[str, Any]]
"""What to call it, and its arrays with a row for each step. Observations may be in groups."""


def declared(settings: ReadSettings, kind: ActionKind | None = None) -> ReadSettings:
    """For a format that fixes the roles, but for the meaning of its flags, and maybe the `kind`."""
    flags = {
        r: own for r, own in settings.columns.items() if r in ("terminals", "timeouts", "done")
    }
    return settings.model_copy(
        update={"columns": flags, "action_kind": settings.stated_kind or kind}
    )


def on_last_step(flag: Any, steps: int) -> np.ndarray:
    return np.append(np.zeros(max(steps - 1, 0)), np.ravel(flag)[:1])


def with_next(key: str, seen: Any, steps: int) -> dict[str, Any]:
    """Observations and next ones, from one more observation than steps."""
    parts = {path: checks.numeric(key, part) for path, part in names.leaves(seen)}
    for count in {len(part) for part in parts.values()} - {steps + 1}:
        raise InputError(
            f"It has {count:,} observations for {steps:,} steps, and should have one more than "
            "steps. Add the last observation, or remove the episode."
        )
    rows = {key: slice(-1), f"next_{key}": slice(1, None)}
    return {name: {path: part[own] for path, part in parts.items()} for name, own in rows.items()}


def as_log(
    episodes: Iterable[Episode],
    settings: ReadSettings,
    layout: str,
    one_hot: names.Choices | None = None,
) -> Log:
    pieces, titles = list[dict[tuple[str, str], np.ndarray]](), list[str]()
    for title, arrays in episodes:
        with checks.within(title):
            leaves = ((key, *leaf) for key in arrays for leaf in names.leaves(arrays[key]))
            piece = {(key, path): checks.numeric(key, own) for key, path, own in leaves}
            checks.same_length(**{"/".join(filter(None, k)): own for k, own in piece.items()})
            if pieces and _shapes(piece) != _shapes(pieces[0]):
                raise InputError(
                    f"It has {_shapes(piece)}, but {titles[0].lower()} has {_shapes(pieces[0])}. "
                    "Give them the same arrays and shapes."
                )
        pieces.append(piece)
        titles.append(title)
    if not pieces:
        raise InputError("It has no transitions. Collect it again.")
    lengths = [len(next(iter(piece.values()))) for piece in pieces]
    fields: dict[str, Any] = {}
    for key, path in list(pieces[0]):
        fields.setdefault(key, {})[path] = np.concatenate([own.pop((key, path)) for own in pieces])
    fields = {key: parts.get("", parts) for key, parts in fields.items()}
    where = located([title.replace("Episode", "episode") for title in titles], lengths)
    log = flat.as_log(fields, settings, layout, where, one_hot)
    log["episode"] = np.repeat(np.arange(len(lengths)), lengths)
    log["cut"] = np.append(np.diff(log["episode"]) != 0, True)
    log.rules.append("The format stores each episode apart.")
    return log


def _shapes(piece: Mapping[tuple[str, str], np.ndarray]) -> str:
    return ", ".join(f"{'/'.join(filter(None, k))} {own.shape[1:]}" for k, own in piece.items())

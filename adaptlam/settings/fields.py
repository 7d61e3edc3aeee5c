"""The kinds of value that settings hold, and the ways a user may write them."""

import math
import re
from collections.abc import Mapping
from datetime import timedelta
from numbers import Real
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from adaptlam.errors import suggestion

# Before the name of a dataset that the service has.
ON_SERVER = "server:"
MINARI_ID = r"(\w[\w-]*/)*\w[\w-]*-v\d+"

# These say what some of the observations are.
PLANT_ROLES = ("disturbances", "setpoints", "cyclic")
ROLES = (
    *("observations", "next_observations", "actions", "rewards", "costs"),
    *("terminals", "timeouts", "done", "not_done", "first", "final", "valid"),
    *("episode", "env", "step", "previous_actions", "previous_rewards", "controller", "ignore"),
    *PLANT_ROLES,
)


def _as_sequence(value: Any) -> Any:
    """Let `64,64`, `64` and `[64, 64]` all stand for a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, Real) else value


def _without_repeats(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else value


def _as_sources(value: Any) -> Any:
    """Let one path stand for a list of one, and None for an empty list."""
    paths = () if value is None else [value] if isinstance(value, str | PurePath) else value
    if not isinstance(paths, list | tuple) or not all(isinstance(p, str | PurePath) for p in paths):
        raise ValueError("give a path, or a list of paths")
    return tuple(map(str, paths))


def _as_roles(value: Any) -> Any:
    """Let `observations=x,v; actions=force` stand for a mapping."""
    if isinstance(value, str):
        value = dict(part.partition("=")[::2] for part in value.split(";") if part.strip())
    if not isinstance(value, Mapping):
        return value
    roles = {str(role).strip().lower(): names for role, names in value.items()}
    for role in roles.keys() - ROLES:
        hint = suggestion(role, ROLES) or f" The roles are {', '.join(ROLES)}"
        raise ValueError(f"'{role}' is not a role of a column.{hint}")
    return roles


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _with_valid_entries(roles: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    for entry in roles.get("setpoints", ()):
        if ":" not in entry.strip()[1:-1]:
            raise ValueError(f"write the set-point '{entry}' as MEASURED:SETPOINT")
    for entry in roles.get("cyclic", ()):
        name, _, period = entry.rpartition(":")
        if not name.strip() or not 0 < _number(period) < math.inf:
            raise ValueError(f"write '{entry}' as NAME:PERIOD with a period above 0, as in Hour:24")
    return roles


def _as_seconds(value: Any) -> Any:
    """Let `15min` and `00:15:00` stand for 900."""
    if isinstance(value, str) and math.isnan(_number(value)):
        import pandas as pd

        try:
            return pd.Timedelta(value).total_seconds()
        except (ValueError, OverflowError):
            raise ValueError("give seconds, or a time such as 100ms, 15min or 1h") from None
    return value.total_seconds() if isinstance(value, timedelta) else value


def _as_ranges(value: Any) -> Any:
    """Let `0:100`, `(0, 100)`, `0:100,0:1` and `valve=0:100,fan=0:1` stand for a mapping.

    A lone range has the name "", and several without names have their places.
    """
    if isinstance(value, str):
        value = value.split(",")
    if isinstance(value, list | tuple):
        entries = [value] if value and isinstance(value[0], Real) else value
        value = {}
        for place, entry in enumerate(entries):
            name, _, span = entry.rpartition("=") if isinstance(entry, str) else ("", "", entry)
            value[name.strip() or (str(place) if len(entries) > 1 else "")] = span
    spans = {}
    for name, span in value.items() if isinstance(value, Mapping) else [("", None)]:
        given = span.split(":") if isinstance(span, str) else span
        ends = [_number(str(end)) for end in given] if isinstance(given, list | tuple) else []
        if len(ends) != 2 or not -1e12 <= ends[0] < ends[1] <= 1e12:
            raise ValueError("write a range as LOW:HIGH, such as 0:100, and in quotes in YAML")
        spans[str(name)] = ends
    return spans


def _three_or_none(names: tuple[str, ...]) -> tuple[str, ...]:
    if names and (len(names) != 3 or len(set(names)) != 3):
        raise ValueError("name the columns of the time, the tag and the value, in that order")
    return names


def _of_dates(form: str | None) -> str | None:
    if form is None:
        return None
    import pandas as pd

    try:
        pd.to_datetime(["1"], format=form if "%" in form else "%", errors="coerce")
    except (ValueError, re.error):
        raise ValueError("write it with strftime's codes, such as %d.%m.%Y %H:%M") from None
    return form


def _of_text(encoding: str | None) -> str | None:
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise ValueError("name an encoding of text, such as cp1252, gbk or shift_jis") from None
    return encoding


Weight = Annotated[float, Field(ge=0, le=1)]
Weights = Annotated[
    tuple[Weight, ...],
    Field(min_length=1, max_length=101),
    BeforeValidator(_as_sequence),
    AfterValidator(_without_repeats),
]
ActorWeights = Annotated[
    tuple[Weight | Literal["lam"], ...],
    Field(min_length=1, max_length=16),
    BeforeValidator(_as_sequence),
    AfterValidator(_without_repeats),
]
Names = Annotated[
    tuple[Annotated[str, StringConstraints(to_lower=True, max_length=40)], ...],
    Field(min_length=1, max_length=16),
    BeforeValidator(_as_sequence),
    AfterValidator(_without_repeats),
]
Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=8192)], ...],
    Field(min_length=1, max_length=16),
    BeforeValidator(_as_sequence),
]
Sources = Annotated[tuple[str, ...], BeforeValidator(_as_sources)]
SourceNames = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)], ...],
    BeforeValidator(_as_sequence),
]
Shares = Annotated[tuple[Annotated[float, Field(ge=0)], ...], BeforeValidator(_as_sequence)]
PathText = Annotated[str | None, BeforeValidator(_as_text)]
_ColumnNames = Annotated[
    tuple[Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)], ...],
    Field(min_length=1),
    BeforeValidator(_as_sequence),
]
Columns = Annotated[
    dict[str, _ColumnNames], BeforeValidator(_as_roles), AfterValidator(_with_valid_entries)
]
Header = Annotated[
    tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...], BeforeValidator(_as_sequence)
]
Tags = Annotated[Header, AfterValidator(_three_or_none)]
DateFormat = Annotated[str | None, AfterValidator(_of_dates)]
Seconds = Annotated[Annotated[float, Field(ge=1e-9, le=1e12)] | None, BeforeValidator(_as_seconds)]
Numbers = Annotated[tuple[float, ...], Field(max_length=100), BeforeValidator(_as_sequence)]
Ranges = Annotated[dict[str, tuple[float, float]], BeforeValidator(_as_ranges)]
BadReadings = Literal["refuse", "drop", "hold"]
Encoding = Annotated[str | None, AfterValidator(_of_text)]
ActionKind = Literal["discrete", "continuous"]
EncoderName = Literal["nature", "impala", "whitened", "learned"]

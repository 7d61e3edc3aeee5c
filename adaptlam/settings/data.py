"""Which datasets a job takes, and how their files are read."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from adaptlam.settings.base import Settings
from adaptlam.settings.fields import (
    ActionKind,
    BadReadings,
    Columns,
    DateFormat,
    Encoding,
    Header,
    Numbers,
    PathText,
    Ranges,
    Seconds,
    SourceNames,
    Sources,
    Tags,
)


class ReadSettings(Settings):
    """How files are read. One set serves all the datasets of a job."""

    action_kind: ActionKind | None = None
    """Read the actions as this kind instead of inferring it."""
    columns: Columns = Field(default_factory=dict)
    """What a table's columns are, as in 'observations=x,v; actions=force; rewards=gain'."""
    encoding: Encoding = None
    """The encoding of a text file that is not in UTF-8, such as cp1252."""
    header: Header = ()
    """The names of the columns of a file that has no header, as in time,temp,valve."""
    tags: Tags = ()
    """For a row for each tag and time, those two columns and the value's: Time,Tag,Value."""
    date_format: DateFormat = None
    """How dates are written, as in '%d.%m.%Y %H:%M'."""
    period: Seconds = None
    """The time from one step to the next in data that does not show it, such as 15min."""
    max_gap: Seconds = None
    """The longest time between two rows that does not end an episode."""
    resample: Seconds = None
    """Make steps of this length from shorter ones, averaging actions and summing rewards."""
    bad_readings: BadReadings = "refuse"
    """What to do with a blank, NaN or text where a number belongs."""
    bad_values: Numbers = ()
    """Numbers that stand for a bad reading, such as -999."""
    action_bounds: Ranges = Field(default_factory=dict)
    """The actuators' limits in the target's units, as in 0:100 or valve=0:100,fan=0:1."""
    action_scale: Ranges = Field(default_factory=dict)
    """The range that stands for those limits in a dataset, as in source=-1:1."""

    @model_validator(mode="after")
    def _check_actions(self) -> Self:
        if self.action_scale and not self.action_bounds:
            raise ValueError("action_scale needs action_bounds, which say what to scale to.")
        if self.action_bounds and self.action_kind == "discrete":
            raise ValueError("Discrete actions have no action_bounds. Leave one of the two out.")
        return self

    @property
    def stated_kind(self) -> ActionKind | None:
        """Only amounts have bounds."""
        return "continuous" if self.action_bounds else self.action_kind


class DataSettings(ReadSettings):
    """Which datasets."""

    target: PathText | Sources = None
    """The small dataset from the real system: a file, folder or quoted glob. Repeatable."""
    source: Sources = ()
    """The large dataset from somewhere else, or a simulator as env:module:Class. Repeatable."""
    source_names: SourceNames = ()
    """What to call the sources, in their order, instead of their files' names."""
    target_size: int | None = Field(None, ge=1)
    """Cut the target to this many transitions, drawing episodes at random."""
    source_size: int | None = Field(None, ge=1)
    """Cut each source to this many transitions, drawing episodes at random."""
    target_levels: str | int | None = None
    """Keep only these levels of a gen_dgrl target, such as 100-199."""
    source_levels: str | int | None = None
    """Keep only these levels of a gen_dgrl source."""


def laid_over(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` replaces `stored`. But a trial's column is added to the roles, not put for them."""
    found = {**stored, **given}
    if stored.get("columns") and given.get("columns"):
        old, new = (
            ReadSettings.checked({"columns": x["columns"]}).columns for x in (stored, given)
        )
        if new.keys() == {"controller"}:
            found["columns"] = {role: [*names] for role, names in (old | new).items()}
    return found

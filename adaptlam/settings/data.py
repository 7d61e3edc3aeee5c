"""Which datasets a job takes, and how their files are read."""

from pydantic import Field

from adaptlam.settings.base import Settings
from adaptlam.settings.fields import ActionKind, Columns, Encoding, PathText, SourceNames, Sources


class ReadSettings(Settings):
    """How files are read. One set serves all the datasets of a job."""

    action_kind: ActionKind | None = None
    """Read the actions as this kind instead of inferring it."""
    columns: Columns = Field(default_factory=dict)
    """What a table's columns are, as in 'observations=x,v; actions=force; rewards=gain'."""
    encoding: Encoding = None
    """The encoding of a text file that is not in UTF-8, such as cp1252."""


class DataSettings(ReadSettings):
    """Which datasets."""

    target: PathText = None
    """The small dataset from the system you care about."""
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

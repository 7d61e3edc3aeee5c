"""A reader's account of how it understood a dataset, which `inspect` shows."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Interpretation:
    layout: str
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns or arrays of each role, as the file names them."""
    left_out: tuple[str, ...] = ()
    """The columns or arrays that have no role."""
    episodes: tuple[str, ...] = ()
    """How the rows were ordered and divided into episodes, a sentence for each rule."""
    terminals: str = ""
    """How terminal steps were told from time-outs."""
    dropped: dict[str, int] = field(default_factory=dict)
    """For each reason, the number of rows that gave no transition."""

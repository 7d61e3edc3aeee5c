"""How much time a step takes, as a column of times shows."""

import numpy as np

from adaptlam.data import units
from adaptlam.data.episodes import steps
from adaptlam.data.episodes.log import Log


def period(log: Log) -> float | None:
    """In seconds, for rows in episode order."""
    if "seconds" not in log:
        return None
    moves = np.diff(log["seconds"])[~log["ends"][:-1]]
    moves = moves[moves > 0]
    return float(f"{np.median(moves):.6g}") if steps.is_regular(moves, 0.25) else None


def read(log: Log) -> None:
    """Sets 'seconds', where a column has dates or names its unit of time."""
    for role in (role for role in ("time", "step") if role in log):
        unit = units.unit_of(log.roles.titles(role)[0])
        unit = unit or {"time_s": "s", "time_ms": "ms"}.get(log.key(role), "")
        if steps.is_dated(log[role]):
            log["seconds"] = steps.as_floats(log[role])
        elif unit and (change := units.conversion(unit, "s")):
            log["seconds"] = steps.as_floats(log[role]) * change[0]

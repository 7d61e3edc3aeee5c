"""A historian's export with a row for each tag and time, as a table with a column for each tag."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from adaptlam.data import roles
from adaptlam.data.budget import Budget
from adaptlam.data.formats.table.cells import Cells, Where
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings


def places(header: Sequence[str], settings: ReadSettings) -> list[int]:
    """Those of the time, the tag and the value, if the table has the three that `tags` names."""
    keys = list(map(roles.key_of, header)) if settings.tags else []
    found = [keys.index(key) for key in map(roles.key_of, settings.tags) if key in keys]
    return found if len(found) == 3 else []


def widened(
    header: Sequence[str], columns: Mapping[int, Any], where: Where, settings: ReadSettings
) -> tuple[Any, Where]:
    """An Arrow table whose first column is the time, and a name for each of its rows."""
    time, tag, value = places(header, settings)
    clock = roles.Roles(header, {"step": {time: ""}}, {"step"})
    moments = Cells(clock, columns, where, settings).read("step")[0].values
    if (blank := moments != moments).any() or clock.warnings:
        fault = f"'{header[time]}' has a blank in {where(int(blank.argmax()))}. Fill it in."
        raise InputError(fault if blank.any() else clock.warnings[0])
    times, first, row = np.unique(moments, return_index=True, return_inverse=True)
    column, tags = pd.factorize(
        columns[tag].cast(pa.string()).fill_null("").to_pandas().str.strip()
    )
    if len(tags) > roles.MAX_COLUMNS:
        raise InputError(f"'{header[tag]}' has over {roles.MAX_COLUMNS:,} tags. Check --tags.")
    Budget().spend("a column for each tag", [len(times), len(tags)], 16)
    cells = pd.DataFrame({"row": row, "tag": column, "value": columns[value].to_pandas()})
    cells = cells.drop_duplicates()
    if (twice := cells.duplicated(["row", "tag"])).any() and settings.bad_readings == "refuse":
        raise InputError(
            f"'{tags[column[twice.idxmax()]]}' has a second value for one time in "
            f"{where(twice.idxmax())}, as when summer time ends. Export the times in UTC, or pass "
            "--bad-readings drop to keep the first."
        )
    # For each time and tag, the row of the file that has its value.
    origin = cells[~twice].reset_index().pivot(index="row", columns="tag", values="index")
    if settings.resample:
        # A tag keeps its value until its next row, and the log begins once all have one.
        origin = origin.ffill().dropna()
        times, first = times[origin.index], first[origin.index]
    elif settings.bad_readings == "refuse" and len(lacking := np.argwhere(origin.isna())):
        raise InputError(
            f"'{tags[lacking[0, 1]]}' has no row for the time of {where(first[lacking[0, 0]])}. If "
            "tags are logged when they change, or each at its own rate, pass --resample."
        )
    wide = [
        columns[value].take(pa.array(origin[own], pa.int64(), from_pandas=True)) for own in origin
    ]
    table = pa.table([times, *wide], [header[time], *tags])
    return table, lambda own: f"the time of {where(int(first[own]))}"

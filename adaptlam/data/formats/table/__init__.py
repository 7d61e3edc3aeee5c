"""Step logs, one row per step: CSV, TSV, Parquet, or a table in memory."""

from pathlib import Path
from typing import Any

import numpy as np

from adaptlam.data import columnar, containers, names
from adaptlam.data.budget import Budget
from adaptlam.data.formats.table import cells, roles, steps, text
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind, Columns


def matches(path: Path) -> bool:
    return containers.head(path).startswith(columnar.PARQUET) or text.matches(path)


def read(path: Path, columns: Columns, action_kind: ActionKind | None) -> Transitions:
    if not containers.head(path).startswith(columnar.PARQUET):
        return steps.read(text.read(path, columns), action_kind)
    found = roles.assign(columnar.column_names(path), columns)
    table = columnar.read(path, [found.header[place] for place in found.used], Budget())
    return _read_arrow(table, found, action_kind)


def is_frame(data: object) -> bool:
    """A pandas or Polars DataFrame, or an Arrow table."""
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")


def read_frame(frame: Any, columns: Columns, action_kind: ActionKind | None) -> Transitions:
    import pyarrow as pa

    try:
        table = pa.table(frame)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(f"The table cannot be read ({error}). Store numbers in it.") from None
    return _read_arrow(table, roles.assign(table.column_names, columns), action_kind)


def _read_arrow(table: Any, found: roles.Roles, action_kind: ActionKind | None) -> Transitions:
    import pyarrow as pa

    def column(name: str) -> dict[str, Any]:
        with containers.damage_reported(pa.ArrowException):
            if table[name].type in (pa.string(), pa.large_string(), pa.string_view()):
                return {"": table[name].cast(pa.string()).fill_null("").combine_chunks()}
            return dict(names.leaves(columnar.to_numpy(name, table[name])))

    if not table.num_rows:
        raise InputError("The table has no rows. Export it again.")
    stored = {place: column(found.header[place]) for place in found.used}
    return steps.read(cells.Sheet(found, stored, "row", np.arange(table.num_rows)), action_kind)

"""Tables with many steps in a row: RLDS's episodes, and batches of columns such as RLlib's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from adaptlam.data import columnar
from adaptlam.data.roles import Roles
from adaptlam.errors import InputError


def has_steps(schema: Any) -> bool:
    if schema.names.count("steps") != 1 or not columnar.is_list(kind := schema.field("steps").type):
        return False
    return bool(pa.types.is_struct(kind.value_type))


def steps(table: Any) -> tuple[Any, np.ndarray]:
    """The records in the lists of 'steps' as a table, and the row that each came from."""
    lists = table["steps"].combine_chunks()
    if not len(inner := lists.flatten()):
        raise InputError("Its episodes have no steps. Export it again.")
    return pa.Table.from_struct_array(inner), np.repeat(np.arange(len(lists)), _lengths(lists))


def _lengths(lists: Any) -> np.ndarray:
    return compute.list_value_length(lists).fill_null(0).to_numpy()


def unbatched(
    roles: Roles, columns: dict[int, Any], where: Callable[[int], str]
) -> tuple[dict[int, Any], np.ndarray | None]:
    """The columns with a row for each step, and the row of the file that each came from.

    Rows are batches if what a step has only one of comes in lists. If not, there are no such rows.
    """
    single = ("rewards", "episode", "step", "terminals", "done", "timeouts")
    scalars = [columns[min(roles.places[role])] for role in single if role in roles.places]
    lists = [column for column in scalars if columnar.is_list(column.type)]
    seen = columns[min(roles.places["observations"])].type
    deep = columnar.is_list(seen) and columnar.is_list(seen.value_type)
    if len(lists) < 2 - deep or (lengths := _lengths(lists[0])).max() < 2:
        return columns, None
    records, found = np.repeat(np.arange(len(lengths)), lengths), {}
    for place, column in columns.items():
        if not columnar.is_list(column.type):
            found[place] = column.take(records)
        elif len(odd := np.flatnonzero(_lengths(column) != lengths)):
            raise InputError(
                f"'{roles.header[place]}' has {_lengths(column)[odd[0]]:,} values in "
                f"{where(odd[0])}, which has {lengths[odd[0]]:,} steps. Give one for each step."
            )
        else:
            found[place] = compute.list_flatten(column)
    return found, records


def within(records: np.ndarray, where: Callable[[int], str]) -> Callable[[int], str]:
    """Names a step by its place in the row that `where` names."""
    return lambda row: (
        f"step {row - np.searchsorted(records, records[row])} of {where(records[row])}"
    )

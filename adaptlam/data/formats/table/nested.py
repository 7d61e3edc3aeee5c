"""Tables with many steps in a row: RLDS's episodes, and batches of columns such as RLlib's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adaptlam.data import columnar
from adaptlam.data.roles import Roles
from adaptlam.errors import InputError


def has_steps(schema: Any) -> bool:
    import pyarrow as pa

    if schema.names.count("steps") != 1 or not columnar.is_list(kind := schema.field("steps").type):
        return False
    return bool(pa.types.is_struct(kind.value_type))


def steps(table: Any) -> tuple[Any, np.ndarray]:
    """The records in the lists of 'steps' as a table, and the row that each came from."""
    import pyarrow as pa

    lists = table["steps"].combine_chunks()
    if not len(inner := lists.flatten()):
        raise InputError("Its episodes have no steps. Export it again.")
    return pa.Table.from_struct_array(inner), np.repeat(np.arange(len(lists)), _lengths(lists))


def _lengths(lists: Any) -> np.ndarray:
    from pyarrow import compute

    return compute.list_value_length(lists).fill_null(0).to_numpy()


def has_batches(roles: Roles, columns: dict[int, Any]) -> bool:
    """Whether rewards come in lists, and so do the ids or flags that a step has only one of."""

    def in_lists(role: str) -> bool:
        return any(columnar.is_list(columns[place].type) for place in roles.places.get(role, ()))

    if not in_lists("rewards") or _lengths(columns[min(roles.places["rewards"])]).max() < 2:
        return False
    seen = columns[min(roles.places["observations"])].type
    deep = columnar.is_list(seen) and columnar.is_list(seen.value_type)
    return deep or any(map(in_lists, ("episode", "step", "terminals", "done", "timeouts")))


def unbatched(
    roles: Roles, columns: dict[int, Any], where: Callable[[int], str]
) -> tuple[dict[int, Any], np.ndarray]:
    """The columns with a row for each step, and the row of the file that each came from."""
    from pyarrow import compute

    lengths = _lengths(columns[min(roles.places["rewards"])])
    records, found = np.repeat(np.arange(len(lengths)), lengths), {}
    for place, column in columns.items():
        if not columnar.is_list(column.type):
            found[place] = column.take(records)
        elif len(odd := np.flatnonzero(_lengths(column) != lengths)):
            raise InputError(
                f"'{roles.header[place]}' has {_lengths(column)[odd[0]]:,} values in "
                f"{where(odd[0])}, which has {lengths[odd[0]]:,} rewards. Give one for each step."
            )
        else:
            found[place] = compute.list_flatten(column)
    return found, records


def within(records: np.ndarray, where: Callable[[int], str]) -> Callable[[int], str]:
    """Names a step by its place in the row that `where` names."""
    return lambda row: (
        f"step {row - np.searchsorted(records, records[row])} of {where(records[row])}"
    )

"""Parquet and Arrow files, and their columns as NumPy arrays."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet, types

from adaptlam.data import containers
from adaptlam.data.budget import Budget
from adaptlam.errors import InputError

PARQUET, ARROW = b"PAR1", b"ARROW1"
_ROWS_AT_ONCE = 1024


def _opened(path: Path) -> Any:
    """Given as text, a path must be UTF-8 for pyarrow."""
    return pa.OSFile(bytes(path))


def schema(path: Path) -> Any:
    """That of a Parquet file."""
    with containers.damage_reported(pa.ArrowException), _opened(path) as stream:
        return parquet.ParquetFile(stream).schema_arrow


def read(path: Path, wanted: Collection[str], budget: Budget) -> Any:
    """A pyarrow table of those of the `wanted` columns that the file has."""
    with containers.damage_reported(pa.ArrowException):
        if not containers.head(path).startswith(PARQUET):
            budget.spend(path.name, [path.stat().st_size], 1)
            with _opened(path) as stream:
                table = pa.ipc.open_file(stream).read_all()
            table.validate(full=True)
            return table.select([name for name in table.column_names if name in wanted])
        with _opened(path) as stream, parquet.ParquetFile(stream) as file:
            present = [name for name in file.schema_arrow.names if name in wanted]
            # A run of equal values takes next to no room in the file. The columns' own sizes are
            # not asked for, since pyarrow aborts the process when those are damaged.
            budget.spend(path.name, [file.metadata.num_rows, len(present)], 8)
            batches = []
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=present, use_threads=False):
                budget.spend(path.name, [max(batch.nbytes - 8 * len(batch) * len(present), 0)], 1)
                batch.validate(full=True)
                batches.append(batch)
            return pa.Table.from_batches(batches) if batches else pa.table({})


def with_tensors(table: Any) -> Any:
    """Ray Data stores arrays flat, with their shape in a type that only Ray knows."""
    for place, field in enumerate(table.schema):
        marks = field.metadata or {}
        if not marks.get(b"ARROW:extension:name", b"").startswith(b"ray.data.arrow_tensor"):
            continue
        with containers.damage_reported(pa.ArrowException):
            if (shape := marks[b"ARROW:extension:metadata"]).startswith(b"["):
                kind = pa.fixed_shape_tensor(field.type.value_type, json.loads(shape))
                flat = table[place].combine_chunks().cast(kind.storage_type)
                table = table.set_column(place, field.name, kind.wrap_array(flat))
    return table


def is_list(kind: Any) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def to_numpy(name: str, column: Any) -> Any:
    """Lists become further axes, structs dicts, and missing numbers NaN."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        values, shape = to_numpy(name, column.storage), getattr(column.type, "shape", None)
        if not shape or not isinstance(values, np.ndarray):
            return values
        order = getattr(column.type, "permutation", None) or range(len(shape))
        return values.reshape(-1, *shape).transpose(0, *np.add(order, 1))
    kind = column.type
    if types.is_struct(kind):
        return {
            field.name: to_numpy(f"{name}.{field.name}", part)
            for field, part in zip(kind, column.flatten(), strict=True)
        }
    if is_list(kind):
        lengths = compute.list_value_length(column).fill_null(0).to_numpy()
        first = int((lengths > 0).argmax()) if len(lengths) else 0
        if len(odd := np.flatnonzero((lengths != lengths[first : first + 1]) & (lengths > 0))):
            raise InputError(
                f"'{name}' has {lengths[odd[0]]} values in row {odd[0]} but {lengths[first]} in "
                f"row {first}. Give every row as many."
            )
        values = to_numpy(name, column.flatten())
        if not isinstance(values, np.ndarray) or not len(values):
            raise InputError(f"'{name}' has lists of something other than numbers. Store numbers.")
        values = values.reshape(-1, lengths[first], *values.shape[1:])
        if lengths.all():
            return values
        filled = np.full((len(lengths), *values.shape[1:]), np.nan)
        filled[lengths > 0] = values
        return filled
    if types.is_dictionary(kind):
        column = column.dictionary_decode()
    if types.is_decimal(kind) or types.is_null(kind) or (kind == pa.bool_() and column.null_count):
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False)

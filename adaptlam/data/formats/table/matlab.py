"""MATLAB's MAT-files, as a table with a column for each variable."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from adaptlam.data import containers, names
from adaptlam.data.budget import Budget
from adaptlam.errors import InputError


def matches(path: Path) -> bool:
    return containers.head(path).startswith((b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"))


def read(path: Path, header: tuple[str, ...]) -> Any:
    """An Arrow table. A variable without a number or a vector for each step is an empty column."""
    variables = _variables(path)
    arrays = {
        name: own
        for name, own in variables.items()
        if isinstance(own, np.ndarray) and own.dtype.kind in "biuf" and own.ndim in (1, 2)
    }
    if not (lengths := Counter(max(own.shape) for own in arrays.values())):
        raise InputError(
            "It has no vectors of numbers. MATLAB's tables and time series can be read only by "
            "MATLAB: save their columns as plain variables, or use writetable."
        )
    rows = max(lengths, key=lambda length: length * lengths[length])
    arrays = {
        n: own if len(own) == rows else own.T for n, own in arrays.items() if rows in own.shape
    }
    if len(arrays) == 1 and (matrix := next(iter(arrays.values()))).ndim == 2:
        if len(header) != matrix.shape[1]:
            raise InputError(
                f"It has one matrix. Name its {matrix.shape[1]} columns with --header."
            )
        return pa.table(list(matrix.T), header)
    columns = dict.fromkeys((n for n, own in variables.items() if np.shape(own)), pa.nulls(rows))
    for name, own in arrays.items():
        flat = pa.array(own.ravel().astype(own.dtype.newbyteorder("=")))
        columns[name] = (
            flat if own.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, own.shape[1])
        )
    return pa.table(columns)


def _variables(path: Path) -> dict[str, Any]:
    """With the fields of structs among them."""
    from scipy import io

    budget = Budget()
    if containers.head(path).startswith(b"MATLAB 7.3"):
        with containers.open_arrays(path, budget) as arrays:
            stored = {name: arrays[name] for name in arrays if not name.startswith("#")}
            # HDF5 has MATLAB's axes in reverse.
            found = {name: np.squeeze(own).T for name, own in names.leaves(stored)}
    else:
        with containers.damage_reported(Exception), path.open("rb") as file:
            budget.spend("its variables", [sum(math.prod(v[1]) for v in io.whosmat(file))], 8)
            stored = io.loadmat(file, simplify_cells=True)
        found = {}
        for name, own in stored.items():
            found |= {} if name.startswith("__") else dict(names.leaves(own, name))
    # The name of a lone struct says nothing of its fields.
    lone = len({name.partition(".")[0] for name in found}) == 1
    return {name.partition(".")[2] or name if lone else name: own for name, own in found.items()}

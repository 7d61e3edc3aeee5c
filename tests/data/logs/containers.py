"""The kinds of file that store a log's rows."""

import csv
import json

import h5py
import numpy as np
import pyarrow as pa
from pyarrow import parquet


def columns(rows):
    return {key: [own[key] for own in rows] for key in rows[0]}


def arrays(rows):
    found = {key: np.array(values) for key, values in columns(rows).items()}
    return {key: own.astype("S") if own.dtype.kind == "U" else own for key, own in found.items()}


def spread(own):
    """With a column for each value of a vector."""
    cells = {}
    for key, value in own.items():
        cells |= (
            {f"{key}_{i}": v for i, v in enumerate(value)} if type(value) is list else {key: value}
        )
    return cells


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({key: v if v == v else "" for key, v in own.items()} for own in rows)
    return path


def write_json(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(own) + "\n" for own in rows))
    return path


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    # Arrow wants one type in a column, and reads a NaN from pandas as a null.
    table = {key: pa.array(own, from_pandas=True) for key, own in columns(rows).items()}
    parquet.write_table(pa.table(table), path)
    return path


def write_npz(path, named):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.savez(file, **named)
    return path


def write_hdf5(path, named):
    with h5py.File(path, "w") as file:
        file.update(named)
    return path


def with_nulls(own):
    return {key: value if value == value else None for key, value in own.items()}


CONTAINERS = {
    "npz": lambda path, rows: write_npz(path, arrays(rows)),
    "hdf5": lambda path, rows: write_hdf5(path, arrays(rows)),
    "csv": lambda path, rows: write_csv(path, list(map(spread, rows))),
    "csv of vectors": write_csv,
    "parquet": write_parquet,
    "json": lambda path, rows: write_json(path, map(with_nulls, rows)),
}

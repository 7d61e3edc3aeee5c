"""Checks on single arrays. Each refusal names the array and, where there is one, the row."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from adaptlam.errors import InputError

# Training squares float32 values, so larger ones overflow. They are sentinels in practice.
MAX_MAGNITUDE = 1e12
# Discrete actions and state ids each cost a network a row of weights.
MAX_CATEGORIES = 10_000


@contextmanager
def within(part: str) -> Iterator[None]:
    """Refusals start with the name of this dataset, file or episode."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{part}: {error}") from None


def numeric(name: str, values: Any) -> np.ndarray:
    """`values` as an array of numbers with at least one row. They may be NaN or infinite."""
    if isinstance(values, Mapping):
        raise InputError(f"'{name}' is a group. Store it as one array with a row per transition.")
    try:
        array = np.asarray(values)
    except (ValueError, TypeError):
        raise InputError(f"'{name}' has rows of different shapes. Give them one shape.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"'{name}' holds {array.dtype} values. Store it as an array of numbers.")
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"'{name}' is empty or a single value. Give one row per transition.")
    return array


def numbers(name: str, values: Any) -> np.ndarray:
    """`values` as an array of finite numbers with at least one row."""
    array = numeric(name, values)
    # NaN fails both comparisons, and neither reduction copies the array.
    if not (float(array.min()) >= -MAX_MAGNITUDE and float(array.max()) <= MAX_MAGNITUDE):
        where = tuple(np.argwhere(~(np.abs(array.astype(np.float64)) <= MAX_MAGNITUDE))[0])
        value = "NaN" if np.isnan(array[where]) else f"{array[where]:g}"
        raise InputError(
            f"'{name}' has {value} in row {where[0]}. Values must be finite and within "
            f"±{MAX_MAGNITUDE:g}: mend the row or remove its episode."
        )
    return array


def column(name: str, values: Any) -> np.ndarray:
    """One number per row, as `[N]`; `[N, 1]` would broadcast silently in a loss."""
    array = numbers(name, values)
    if array.size != len(array):
        raise InputError(f"'{name}' has shape {array.shape}. Give one number per transition.")
    return array.reshape(-1)


def flags(name: str, values: Any) -> np.ndarray:
    array = column(name, values)
    wrong = np.flatnonzero((array != 0) & (array != 1))
    if len(wrong):
        raise InputError(
            f"'{name}' has {array[wrong[0]]:g} in row {wrong[0]}. Flags must be 0 or 1."
        )
    return array.astype(bool)


def same_length(**arrays: np.ndarray) -> None:
    (first, rows), *others = ((name, len(array)) for name, array in arrays.items())
    for name, length in others:
        if length != rows:
            raise InputError(
                f"'{name}' has {length:,} rows but '{first}' has {rows:,}. "
                "Every array needs one row per transition."
            )


def is_whole(array: np.ndarray) -> bool:
    return array.dtype.kind != "f" or bool((array == np.round(array)).all())


def categories(name: str, ids: np.ndarray, remedy: str) -> np.ndarray:
    """Whole numbers `[N]` as int64 ids."""
    wrong = np.flatnonzero((ids < 0) | (ids.astype(np.float64) >= MAX_CATEGORIES))
    if len(wrong):
        raise InputError(
            f"'{name}' has {ids[wrong[0]]:g} in row {wrong[0]}, but ids must lie in "
            f"0 to {MAX_CATEGORIES - 1:,}. Number them from 0, or {remedy}."
        )
    return ids.astype(np.int64)

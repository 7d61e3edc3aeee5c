"""Observations in the three forms that the learners take, and their shared storage."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from adaptlam.data import checks, names
from adaptlam.errors import InputError

CHANNEL_COUNTS = (1, 3, 4)
# Below this size, a grid of bytes is more likely a board or a table than a picture.
SMALLEST_GREY_IMAGE = 16


def parts(name: str, stored: Any) -> dict[str, np.ndarray]:
    """The checked arrays of nested observations by their paths. A plain array has the path ""."""
    if isinstance(stored, list) and stored and isinstance(stored[0], Mapping):
        # One dict for each step, as an environment gives them.
        rows = [dict(names.leaves(row)) for row in stored]
        if any(row.keys() != rows[0].keys() for row in rows):
            raise InputError(f"'{name}' has rows with different keys. Give them all the same.")
        stored = {path: [row[path] for row in rows] for path in rows[0]}
    found = {
        path: checks.numeric(f"{name}.{path}".rstrip("."), part)
        for path, part in names.leaves(stored)
    }
    if not found:
        raise InputError(f"'{name}' is empty. Give one row per transition.")
    checks.same_length(**found)
    return found


def canonical(name: str, array: np.ndarray) -> np.ndarray:
    """Rows as state ids `[N]`, vectors `[N, D]` or images `[N, H, W, C]`."""
    if array.ndim == 1 and array.dtype.kind in "iu":
        return checks.categories(name, array, "store a measurement as floats")
    if array.ndim == 3 and array.dtype == np.uint8 and min(array.shape[1:]) >= SMALLEST_GREY_IMAGE:
        return array[..., None]
    if array.ndim == 4:
        return _as_bytes(name, _channels_last(name, array))
    if array.ndim > 4:
        raise InputError(
            f"'{name}' has shape {array.shape}. Give each observation as a vector or one image."
        )
    return array.reshape(len(array), -1).astype(np.float32, copy=False)


def _channels_last(name: str, images: np.ndarray) -> np.ndarray:
    if images.shape[3] in CHANNEL_COUNTS:
        return images
    if images.shape[1] in CHANNEL_COUNTS:
        return images.transpose(0, 2, 3, 1)
    raise InputError(
        f"'{name}' has images of shape {images.shape[1:]}. "
        "Give them 1, 3 or 4 channels, first or last."
    )


def _as_bytes(name: str, images: np.ndarray) -> np.ndarray:
    if images.dtype == np.uint8:
        return images
    low, high = images.min(), images.max()
    if low < 0 or high > 255:
        raise InputError(
            f"'{name}' has pixels from {low:g} to {high:g}. Scale them to 0–255 or to 0–1."
        )
    if images.dtype.kind == "f":
        images = np.round(images * 255 if high <= 1 else images)
    return images.astype(np.uint8)


class FrameStore:
    """Gathers frames one at a time, keeping each distinct frame once."""

    def __init__(self) -> None:
        self._frames: list[np.ndarray] = []
        self._index: dict[bytes, int] = {}

    def add(self, frame: np.ndarray) -> int:
        """The frame's row in `frames()`."""
        key = hashlib.sha256(frame.tobytes()).digest()
        if key not in self._index:
            self._index[key] = len(self._frames)
            # Environments may draw the next frame into the same buffer.
            self._frames.append(frame.copy())
        return self._index[key]

    def frames(self) -> np.ndarray:
        return np.stack(self._frames)


def share(
    observations: np.ndarray, following: np.ndarray | None, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One table of frames, and each row's index into it before and after its step.

    Within an episode the next observation is the next row's. At an end it comes from
    `following`; without that the row points at itself, which only a terminal step may keep.
    """
    index, finals = np.arange(len(observations)), observations[:0]
    next_index = np.where(ends, index, index + 1)
    if following is not None:
        finals = following[ends]
        next_index[ends] = len(observations) + np.arange(len(finals))
    if observations.ndim < 4:
        return np.ascontiguousarray(np.concatenate([observations, finals])), index, next_index
    store = FrameStore()
    rows = np.array([store.add(frame) for frame in (*observations, *finals)])
    return store.frames(), rows[index], rows[next_index]

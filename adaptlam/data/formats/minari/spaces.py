"""What a Minari dataset's declared spaces say about its stored arrays."""

import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from adaptlam.data import checks, containers, names
from adaptlam.data.budget import Budget
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind

_JPEG = b"\xff\xd8\xff"


class Spaces:
    """A dataset that declares none is read as plain arrays are."""

    def __init__(self, metadata: Mapping[str, Any], budget: Budget) -> None:
        self._budget, self.met_jpeg = budget, False
        self.warnings: list[str] = []
        self.choices: dict[str, range] = {}
        self.action_kind: ActionKind | None = None
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._first = {"observations": 0, "actions": 0}
        self._count = 0
        self._bounds: np.ndarray | None = None
        with containers.damage_reported():
            if text := metadata.get("observation_space"):
                self._note_observations(json.loads(text))
            if text := metadata.get("action_space"):
                self._note_actions(json.loads(text))

    def _note_observations(self, space: dict[str, Any]) -> None:
        if space["type"] == "Discrete":
            return self._note_start("observations", space)
        for path, part in _parts(space, ""):
            if part["type"] == "Box":
                self._shapes[path] = tuple(map(int, part["shape"]))
            elif part["type"] in ("Discrete", "MultiDiscrete"):
                sizes = part.get("nvec", part.get("n"))
                self.choices |= names.choices(path, part.get("start", 0), sizes)
            elif part["type"] != "MultiBinary":
                raise InputError(
                    f"Its observation '{path}' is a {part['type']} space. Store numbers only."
                )

    def _note_actions(self, space: dict[str, Any]) -> None:
        if space["type"] == "Discrete":
            self.action_kind, self._count = "discrete", int(space["n"])
            checks.categories("action_space", np.array([self._count - 1]), "use a Box")
            self._note_start("actions", space)
        elif space["type"] == "Box":
            self.action_kind = "continuous"
            self._bounds = np.array([space["low"], space["high"]], np.float64).reshape(2, -1)
        else:
            raise InputError(
                f"Its actions are a {space['type']} space. Store Discrete or Box ones."
            )

    def _note_start(self, kind: str, space: dict[str, Any]) -> None:
        if start := int(space.get("start", 0)):
            self._first[kind] = start
            self.warnings.append(
                f"Its {kind} start at {start}, and the policy numbers them from 0 instead."
            )

    def actions(self, stored: Any) -> np.ndarray:
        return checks.numbers("actions", stored) - self._first["actions"]

    def observations(self, stored: Any) -> dict[str, np.ndarray]:
        if first := self._first["observations"]:
            return {"": checks.numbers("observations", stored) - first}
        return {path: self._part(path, part) for path, part in names.leaves(_with_tuples(stored))}

    def _part(self, path: str, stored: np.ndarray) -> np.ndarray:
        shape = self._shapes.get(path)
        if _holds_jpeg(stored):
            self.met_jpeg = True
            return _decoded(stored, shape, self._budget)
        if shape is None or np.ndim(stored) == 0:
            return stored
        if math.prod(stored.shape[1:]) != math.prod(shape):
            raise InputError(
                f"Its observations have shape {stored.shape[1:]}, but the dataset declares "
                f"{shape}. Remove the episode."
            )
        # Arrow stores each flat.
        return stored.reshape(len(stored), *(shape or (1,)))

    def declared(self, data: Transitions) -> Transitions:
        """With the actions that the space has, though the data may not use them all."""
        if data.action_kind == "discrete":
            return replace(data, action_size=max(data.action_size, self._count))
        bounds = self._bounds
        fits = bounds is not None and bounds.shape[1] == data.action_size
        if bounds is not None and fits and (np.abs(bounds) <= checks.MAX_MAGNITUDE).all():
            return data.within(bounds)
        return data


def _parts(space: dict[str, Any], path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if space["type"] not in ("Dict", "Tuple"):
        yield path, space
        return
    inner = space["subspaces"]
    for key, part in inner.items() if space["type"] == "Dict" else enumerate(inner):
        yield from _parts(part, f"{path}.{key}" if path else str(key))


def _with_tuples(stored: Any) -> Any:
    """HDF5 keys a tuple's parts `_index_0` and so on, and Arrow by their bare numbers."""
    if not isinstance(stored, Mapping):
        return stored
    for prefix in ("_index_", ""):
        if sorted(stored) == sorted(f"{prefix}{i}" for i in range(len(stored))):
            return tuple(_with_tuples(stored[f"{prefix}{i}"]) for i in range(len(stored)))
    return {key: _with_tuples(stored[key]) for key in stored}


def _holds_jpeg(stored: np.ndarray) -> bool:
    """Frames that all compress to one length are stored as a table of bytes, like vectors."""
    table = stored.ndim == 2 and stored.dtype == np.uint8
    if not (table or (stored.ndim == 1 and stored.dtype == object)) or not len(stored):
        return False
    first = stored[0]
    return isinstance(first, bytes | np.ndarray) and bool(
        re.fullmatch(_JPEG + b".*\xff\xd9", bytes(first), re.S)
    )


def _decoded(stored: np.ndarray, shape: tuple[int, ...] | None, budget: Budget) -> np.ndarray:
    from PIL import Image

    frames = None
    with containers.damage_reported(Image.DecompressionBombError):
        for row, content in enumerate(stored):
            image = Image.open(io.BytesIO(bytes(content)), formats=["JPEG"])
            found = (image.height, image.width, len(image.getbands()))
            if frames is None:
                budget.spend("its decoded images", (len(stored), *found), 1)
                frames = np.empty((len(stored), *found), np.uint8)
            if found != frames.shape[1:] or (shape and found[:2] != shape[:2]):
                raise InputError(f"Its image {row} has another size, {found}. Remove the episode.")
            frames[row] = np.asarray(image).reshape(found)
    assert frames is not None
    return frames

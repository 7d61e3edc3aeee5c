"""Keeping one copy of each large array on a node, however many searches and trials use it."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from ray import cloudpickle

from tuners.history import Point
from tuners.objective import Objective, ObjectiveFactory

SMALLEST_SHARED_BYTES = 2**20


class SharedArrays:
    """Tune would store a factory's arrays again for each search, and never let go of them.

    The arrays must not change while this is in use.
    """

    def __init__(self) -> None:
        # Holding the array keeps its id from being used again.
        self._stored: dict[int, tuple[np.ndarray, ray.ObjectRef]] = {}

    def share(self, factory: ObjectiveFactory) -> ObjectiveFactory:
        """The same factory, with its large arrays left in the connected Ray's object store."""
        stored, content, references = self._stored, io.BytesIO(), list[ray.ObjectRef]()

        class Pickler(cloudpickle.CloudPickler):
            def persistent_id(self, value: Any) -> int | None:
                if type(value) is not np.ndarray or value.nbytes < SMALLEST_SHARED_BYTES:
                    return None
                if id(value) not in stored:
                    stored[id(value)] = value, ray.put(value)
                references.append(stored[id(value)][1])
                return len(references) - 1

        Pickler(content).dump(factory)
        return _SharedFactory(content.getvalue(), references)


@dataclass(frozen=True)
class _SharedFactory:
    content: bytes
    references: list[ray.ObjectRef]

    def __call__(self, points: Sequence[Point]) -> Objective:
        arrays = ray.get(self.references)

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> np.ndarray:
                return arrays[index]

        return Unpickler(io.BytesIO(self.content)).load()(points)

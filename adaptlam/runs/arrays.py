"""Fitted models as bytes: safetensors with a format version. A model is a dataclass of arrays."""

from dataclasses import fields, is_dataclass
from itertools import count, takewhile
from typing import Any, Self, get_origin, get_type_hints

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load, save

FORMAT = 1


class Storable:
    def to_bytes(self) -> bytes:
        return save(_flatten(self, "") | {f"format:{type(self).__name__}": np.array(FORMAT)})

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self | None:
        """None if they are damaged, or of another kind or format, so that it is fitted again."""
        try:
            arrays = load(stored)
            return _build(cls, arrays, "") if arrays[f"format:{cls.__name__}"] == FORMAT else None
        except (SafetensorError, KeyError):
            return None


def _flatten(value: Any, name: str) -> dict[str, np.ndarray]:
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, tuple):
        parts = {str(place): part for place, part in enumerate(value)}
    else:
        return {name: np.asarray(value).copy(order="C")}
    named = (_flatten(part, f"{name}.{key}".lstrip(".")) for key, part in parts.items())
    return {key: array for arrays in named for key, array in arrays.items()}


def _build(kind: Any, arrays: dict[str, np.ndarray], name: str) -> Any:
    if is_dataclass(kind) and isinstance(kind, type):
        hints = get_type_hints(kind).items()
        return kind(**{k: _build(hint, arrays, f"{name}.{k}".lstrip(".")) for k, hint in hints})
    if get_origin(kind) is tuple:
        names = takewhile(arrays.__contains__, (f"{name}.{place}" for place in count()))
        return tuple(_build(kind.__args__[0], arrays, part) for part in names)
    if kind is torch.Tensor:
        return torch.tensor(arrays[name])
    return arrays[name] if kind is np.ndarray else arrays[name].item()

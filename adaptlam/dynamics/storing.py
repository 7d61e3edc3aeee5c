"""Models as bytes: safetensors with a format version. A model is a dataclass of arrays."""

from dataclasses import fields, is_dataclass
from typing import Any, Self, get_type_hints

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from adaptlam.errors import InputError

FORMAT = 2


class Storable:
    def to_bytes(self) -> bytes:
        version = {f"format:{type(self).__name__}": np.array(FORMAT)}
        return save(_flatten(self, "") | version)

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        remedy = "Delete it, and it will be fitted again."
        try:
            arrays = load(stored)
            if (version := int(arrays[f"format:{cls.__name__}"])) == FORMAT:
                return _build(cls, arrays, "")
        except (SafetensorError, KeyError) as error:
            raise InputError(f"The stored model is damaged or of another kind. {remedy}") from error
        raise InputError(
            f"The stored model has format {version}, and this adaptlam reads format {FORMAT}. "
            + remedy
        )


def _flatten(model: Any, prefix: str) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for field in fields(model):
        value, name = getattr(model, field.name), prefix + field.name
        if is_dataclass(value):
            arrays |= _flatten(value, f"{name}.")
        else:
            arrays[name] = np.array(value, order="C")
    return arrays


def _build(kind: Any, arrays: dict[str, np.ndarray], prefix: str) -> Any:
    values = {}
    for name, hint in get_type_hints(kind).items():
        if is_dataclass(hint):
            values[name] = _build(hint, arrays, f"{prefix}{name}.")
        else:
            array = arrays[prefix + name]
            values[name] = array if hint is np.ndarray else array.item()
    return kind(**values)

"""Reading a pickled dict of NumPy arrays without running anything that the pickle names.

Even NumPy's own constructors are kept away from it: stand-ins note their arguments, and plain
numeric arrays are built from those.
"""

import pickle
import pickletools
import re
from typing import IO, Any

import numpy as np

from adaptlam.errors import InputError

# An episode takes a few hundred.
MAX_OPERATIONS = 10**6


class _Call:
    """What the pickle would have built."""

    arguments: tuple = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


_ADMITTED = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    *(
        (f"numpy.{core}.multiarray", name)
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    ),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ADMITTED:
            raise InputError(
                f"Its pickle asks for {module}.{name}, and only NumPy arrays are read. "
                "Save the episode with numpy.savez."
            )
        # A class of its own each time, since a pickle can set attributes on what it is given.
        return type(name, (_Call,), {})


def read_dict(stream: IO[bytes]) -> dict[str, np.ndarray]:
    """The numeric arrays of a dict that `numpy.save` wrote, from just after the npy header."""
    try:
        _check_claims(stream)
        (content,) = _Unpickler(stream).load().state[4]
        arrays = {key: _array(value) for key, value in content.items()}
    except InputError:
        raise
    except Exception:
        # A broken pickle can fail in almost any way.
        raise InputError("It is damaged, or is not a dict of arrays. Fetch it again.") from None
    return {key: array for key, array in arrays.items() if array is not None}


def _check_claims(stream: IO[bytes]) -> None:
    """The unpickler allocates whatever a length or a memo index claims, before it reads on."""
    start = stream.tell()
    for count, (operation, argument, _) in enumerate(pickletools.genops(stream)):
        if count > MAX_OPERATIONS or ("PUT" in operation.name and int(argument or 0) > count):
            raise ValueError(operation.name)
    stream.seek(start)


def _array(call: object) -> np.ndarray | None:
    if not isinstance(call, _Call) or call.state is None:
        return None
    _, shape, kind, fortran_order, raw = call.state
    if not re.fullmatch(r"[biuf]\d", kind.arguments[0]):
        return None
    dtype = np.dtype(kind.arguments[0]).newbyteorder(kind.state[1])
    return np.frombuffer(raw, dtype).reshape(shape, order="F" if fortran_order else "C")

"""The engine's C interface: gym3's libenv.h, plus Procgen's get_state and set_state."""

import ctypes
from ctypes import POINTER, c_char, c_char_p, c_int, c_void_p
from functools import cache
from pathlib import Path

from adaptlam.errors import InputError

FILE = Path("prebuilt", "libenv.so")
ASSETS = Path("assets")
_UINT8, _INT32 = 1, 2


class Option(ctypes.Structure):
    _fields_ = (("name", c_char * 128), ("dtype", c_int), ("count", c_int), ("data", c_char_p))


class Options(ctypes.Structure):
    _fields_ = (("items", POINTER(Option)), ("count", c_int))


class Buffers(ctypes.Structure):
    _fields_ = (
        ("observations", POINTER(c_void_p)),
        ("reward", c_void_p),
        ("first", c_void_p),
        ("infos", POINTER(c_void_p)),
        ("actions", POINTER(c_void_p)),
    )


def options(values: dict[str, bytes | bool | int]) -> Options:
    items = (Option * len(values))()
    for item, (name, value) in zip(items, values.items(), strict=True):
        item.name = name.encode()
        if isinstance(value, bytes):
            item.dtype, item.count, item.data = _UINT8, len(value), value
        elif isinstance(value, bool):
            item.dtype, item.count, item.data = _UINT8, 1, bytes([value])
        else:
            item.dtype, item.count, item.data = _INT32, 1, bytes(ctypes.c_int32(value))
    return Options(items, len(values))


@cache
def load(folder: Path) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(folder / FILE))
    except OSError as error:
        raise InputError(f"Procgen's engine does not load: {error}. {_remedy(error)}") from None
    for name, result, arguments in (
        ("libenv_make", c_void_p, (c_int, Options)),
        ("libenv_set_buffers", None, (c_void_p, POINTER(Buffers))),
        ("libenv_act", None, (c_void_p,)),
        ("libenv_close", None, (c_void_p,)),
        ("get_state", c_int, (c_void_p, c_int, c_char_p, c_int)),
        ("set_state", None, (c_void_p, c_int, c_char_p, c_int)),
    ):
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _remedy(error: OSError) -> str:
    if "libglib" in str(error) or "libgthread" in str(error):
        return "Install glib: `apt-get install libglib2.0-0`, or `dnf install glib2`."
    if "cannot open shared object" in str(error) and FILE.name not in str(error):
        return "Install the system package that provides that library."
    return (
        "It needs glibc and a folder that allows executables. If the file is damaged, delete it "
        "and run `adaptlam prepare-procgen`."
    )

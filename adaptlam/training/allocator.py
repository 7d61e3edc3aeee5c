"""Tuning malloc for training. It cannot be undone, so it is only for processes of our own."""

import ctypes
import os
import platform
from functools import cache

# glibc's names for these are M_TRIM_THRESHOLD and M_MMAP_THRESHOLD. The second is at its limit.
_MALLOC_SETTINGS = {-1: 2**28, -3: 2**25}


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning a step's activations to the kernel, to fault them in again."""
    tuned = any(name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        for setting, value in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)

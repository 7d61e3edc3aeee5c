"""The memory that reading one dataset may take, counted before anything is allocated."""

import math
import os
from collections.abc import Sequence

from adaptlam.errors import InputError

MOST_BYTES = 32 * 2**30


class Budget:
    def __init__(self, limit: int = MOST_BYTES) -> None:
        self._limit, self._spent, self._resident = limit, 0, 0

    def spend(self, what: str, shape: Sequence[int], itemsize: int, mapped: bool = False) -> None:
        """A `mapped` array stays on disk, so it may be larger than the memory."""
        size = math.prod(shape) * itemsize
        self._spent += size
        self._resident += 0 if mapped else size
        if self._spent > self._limit:
            reason = f"the limit is {self._limit / 2**30:g} GiB"
        elif self._resident > (memory := _memory()):
            reason = f"this machine has {memory / 2**30:.1f} GiB"
        else:
            return
        raise InputError(
            f"With {what} it would take {self._spent / 2**30:,.1f} GiB, and {reason}. "
            "Save a part of the dataset."
        )


def _memory() -> float:
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

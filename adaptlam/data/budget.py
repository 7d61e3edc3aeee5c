"""The memory that reading one dataset may take, counted before anything is allocated."""

import math
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from adaptlam.errors import InputError

MAX_BYTES = 32 * 2**30
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


class Budget:
    def __init__(self, limit: int = MAX_BYTES) -> None:
        self._limit, self._spent, self._resident = limit, 0, 0

    def spend(self, what: str, shape: Sequence[int], itemsize: int, mapped: bool = False) -> None:
        """A `mapped` array stays on disk, so it may be larger than the memory."""
        size = math.prod(shape) * itemsize
        self._spent += size
        self._resident += 0 if mapped else size
        if self._spent > self._limit:
            reason = f"the limit is {self._limit / 2**30:g} GiB"
        elif self._resident > (room := memory()):
            reason = f"this process can have {room / 2**30:.1f} GiB"
        else:
            return
        raise InputError(
            f"With {what} it would take {self._spent / 2**30:,.1f} GiB, and {reason}. "
            "Save a part of the dataset."
        )


def memory() -> float:
    """The most bytes that the machine, its container and this process's limits allow."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limit for limit in limits if limit > 0)

"""Dividing steps into the blocks that a pack takes in a row."""

import math
import time
from collections.abc import Iterator

from adaptlam.training.sampler import BLOCK


def blocks(start: int, end: int, deadline: float | None = None) -> Iterator[range]:
    """The steps from `start` to `end`, in ranges that each lie in one block of the sampler's.

    They stop short after `deadline`, by `time.monotonic`, but not before one step. A step can take
    seconds, so a range is no longer than the time left allows at the pace of the one before it.
    """
    most = BLOCK if deadline is None else 1
    while start < end:
        began = time.monotonic()
        steps = range(start, min((start // BLOCK + 1) * BLOCK, start + most, end))
        yield steps
        start, now = steps.stop, time.monotonic()
        if deadline is not None:
            if now >= deadline:
                return
            most = math.ceil(len(steps) * (deadline - now) / max(now - began, 1e-9))

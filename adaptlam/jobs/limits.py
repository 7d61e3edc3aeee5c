"""Refusing a job whose networks cannot fit in memory, before any is built."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from adaptlam.errors import InputError, RunError
from adaptlam.jobs.inputs import Inputs
from adaptlam.training.footprint import footprint

# While a checkpoint is written, the state is there twice more: as tensors joined, and as bytes.
CHECKPOINT_COPIES = 2
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")
_REMEDY = "Lower --hidden, --seeds or --batch-size."


def check_memory(inputs: Inputs, members: int) -> None:
    """`members` train together on this machine. What is counted is the least that they need."""
    spec = inputs.spec
    state, step = footprint(inputs.pair.layout, spec, members)
    copies = CHECKPOINT_COPIES * state
    needs = [("this process", state + max(step, copies), memory())]
    if spec.device == "cuda" and torch.cuda.is_available():
        whole = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
        needs = [("the GPU", state + step, whole), ("this process", copies, memory())]
    for place, need, room in needs:
        if need > room:
            raise InputError(
                f"Training {members} {'policy' if members == 1 else 'policies'} together would "
                f"take at least {need / 2**30:,.1f} GiB of memory, and {place} can have "
                f"{room / 2**30:,.1f} GiB. {_REMEDY}"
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


@contextmanager
def running_out_reported() -> Iterator[None]:
    """For a job that passed the check, which counts neither the data nor other programs."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On a CPU, PyTorch has no class for it.
        known = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not known and "DefaultCPUAllocator" not in str(error):
            raise
        raise RunError(
            f"The memory ran out. Free some and repeat the command, or start anew. {_REMEDY}"
        ) from None

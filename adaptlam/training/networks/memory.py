"""Where tensors live, and how much room there is."""

import ctypes
import os
import platform
import warnings
from functools import cache

import numpy as np
import torch
from torch import Tensor

# glibc's names for these are M_TRIM_THRESHOLD and M_MMAP_THRESHOLD. The second is at its limit.
_MALLOC_SETTINGS = {-1: 2**28, -3: 2**25}


def as_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Shares the array's memory on the CPU."""
    with warnings.catch_warnings():
        # Arrays in Ray's object store are read-only, and nothing here writes to them.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """To a device, without waiting for the work that is queued there."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def room(device: torch.device, share: float) -> float:
    """The bytes that this process can still take on a GPU of which it has this share."""
    free, total = torch.cuda.mem_get_info(device.index)
    used = torch.cuda.memory_allocated(device)
    return min(free + torch.cuda.memory_reserved(device) - used, total * share - used)


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning a step's activations to the kernel, to fault them in again."""
    tuned = any(name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        for setting, value in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)

"""Where tensors live, and how much room there is."""

import warnings

import numpy as np
import torch
from torch import Tensor


def as_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Shares the array's memory on the CPU."""
    array = np.ascontiguousarray(array)
    # Catching warnings changes them for every thread, so it is done only where one would come.
    if array.flags.writeable:
        return torch.from_numpy(array).to(device)
    with warnings.catch_warnings():
        # Arrays in Ray's object store are read-only, and nothing here writes to them.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array).to(device)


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

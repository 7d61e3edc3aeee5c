"""PyTorch's settings for the length of our work, leaving the calling program's as they were.

The default dtype belongs to the whole process, so it is never set: every tensor names its own.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import torch

T = TypeVar("T")
_lock = threading.Lock()


@contextmanager
def usual_modes() -> Iterator[None]:
    """Undo the caller's no_grad, inference_mode, autocast and default device, in this thread."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        # This mode slows every operation, so it is entered only to undo the caller's.
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Compute on `count` threads, in the calling thread alone."""
    # A thread's first call takes the default, which must not be caught while it is changed.
    with _lock:
        before = torch.get_num_threads()
    _set_own_threads(count)
    try:
        yield
    finally:
        _set_own_threads(before)


def _set_own_threads(count: int) -> None:
    """`set_num_threads` also sets the default for new threads, so another thread puts that back."""
    if count == torch.get_num_threads():
        return
    with _lock:
        default = _in_new_thread(torch.get_num_threads)
        torch.set_num_threads(count)
        _in_new_thread(lambda: torch.set_num_threads(default))


def _in_new_thread(call: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


_cudnn, _cudnn_users = ExitStack(), 0


@contextmanager
def exact_convolutions() -> Iterator[None]:
    """Left to itself, cuDNN rounds its inputs to ten bits and sums in no fixed order.

    Its flags belong to the whole process, so of calls that overlap, the last puts them back.
    """
    global _cudnn_users
    with _lock:
        if not _cudnn_users:
            flags = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
            _cudnn.enter_context(flags)
        _cudnn_users += 1
    try:
        yield
    finally:
        with _lock:
            _cudnn_users -= 1
            if not _cudnn_users:
                _cudnn.close()

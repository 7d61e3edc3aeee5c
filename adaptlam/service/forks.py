"""Calls that get a process of their own, forked from a server that has done the importing.

A call that crashes, or takes all the memory, then harms neither the service nor another call.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing import connection, forkserver
from typing import Any, Generic, TypeVar

from adaptlam.errors import InputError, RunError

# Between asking a process to stop and killing it, as for a Ray job.
GRACE_SECONDS = 3
_CONTEXT = multiprocessing.get_context("forkserver")
# Starting a process also collects the ended ones, which is not safe in two threads.
_STARTING = threading.Lock()
T = TypeVar("T")


def start_server(module: str) -> None:
    """Returns at once. The first call waits until the server has imported `module`."""
    _CONTEXT.set_forkserver_preload([module])
    forkserver.ensure_running()


class Call(Generic[T]):
    """It ends when this process does, however that ends."""

    def __init__(self, function: Callable[..., T], *arguments: Any) -> None:
        self.value: T | None = None
        """None until the function has returned, and for good if its process died."""
        self.asked_to_stop: float | None = None
        self.answers, theirs = _CONTEXT.Pipe(duplex=False)
        with _STARTING, theirs:
            self._process = _CONTEXT.Process(target=_serve, args=(theirs, function, arguments))
            self._process.start()

    def has_ended(self, timeout: float = 0) -> bool:
        if not self.answers.closed and self.answers.poll(timeout):
            with self.answers, suppress(EOFError, OSError):
                self.value = self.answers.recv()
        return self.answers.closed

    def stop(self) -> None:
        """Asks the first time, and kills when called again after the grace."""
        if self.asked_to_stop is None:
            self.asked_to_stop = time.monotonic()
            self._signal(signal.SIGTERM)
        elif time.monotonic() - self.asked_to_stop >= GRACE_SECONDS:
            self.kill()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        # Not `Process.kill`, which takes the process for dead if the fork server has died.
        if not self.has_ended() and self._process.pid:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)


def value_of(seconds: float, function: Callable[..., T], *arguments: Any) -> T | None:
    """None if it takes longer, or dies. An error that is meant for the user is raised here."""
    call = Call(_caught, function, arguments)
    call.has_ended(seconds)
    call.kill()
    if isinstance(call.value, Exception):
        raise call.value
    return call.value


def _caught(function: Callable[..., Any], arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (InputError, RunError) as error:
        return error


def wait(calls: Iterable[Call], timeout: float) -> None:
    """Until one more of them has ended."""
    going = {call.answers: call for call in calls if not call.answers.closed}
    for answers in connection.wait(going, timeout):
        going[answers].has_ended()  # type: ignore[index]


def _serve(answers: connection.Connection, function: Callable[..., Any], arguments: Any) -> None:
    # Ctrl-C goes to the parent alone, which stops things in order.
    os.setsid()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        answers.send(function(*arguments))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)

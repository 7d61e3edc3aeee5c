"""Independent pieces of work on the connected Ray."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import ray

from tuners.cluster import Resources

T = TypeVar("T")


def run_all(
    work: Callable[..., T],
    tasks: Sequence[tuple[Any, Sequence[str]]],
    shared: Mapping[str, Any],
    resources: Resources,
) -> Iterator[tuple[Any, T | Exception]]:
    """Call `work(task, *objects)` for each task and the names of its shared objects.

    Each object is stored once per node. Results come as they finish, and so do failures.
    """
    stored = {name: ray.put(value) for name, value in shared.items()}
    # Ray would start a new worker for every task that has a GPU.
    remote = ray.remote(num_cpus=resources.cpus, num_gpus=resources.gpus, max_calls=0)(work)
    waiting = {remote.remote(task, *(stored[n] for n in names)): task for task, names in tasks}
    try:
        while waiting:
            (ready,), _ = ray.wait(list(waiting))
            try:
                outcome = ray.get(ready)
            except ray.exceptions.RayError as error:
                outcome = getattr(error, "cause", error)
            yield waiting.pop(ready), outcome
    finally:
        for unfinished in waiting:
            ray.cancel(unfinished, force=True)

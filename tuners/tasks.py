"""Independent pieces of work on the connected Ray."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import ray

from tuners import cluster
from tuners.nodes import Resources

T = TypeVar("T")


def run_all(
    work: Callable[..., T],
    tasks: Sequence[tuple[Any, Sequence[str]]],
    shared: Mapping[str, Any],
    resources: Resources,
) -> Iterator[tuple[int, T | Exception]]:
    """Call `work(task, *objects)` for each task and the names of its shared objects.

    Each object is stored once per node. Results and failures come as they finish, with their index.
    """
    stays_up = cluster.adopted.get()
    stored = {name: ray.put(value) for name, value in shared.items()}
    # Ray would start a new worker for every task that has a GPU.
    remote = ray.remote(num_cpus=resources.cpus, num_gpus=resources.gpus, max_calls=0)(work)
    waiting = {
        remote.remote(task, *(stored[name] for name in names)): index
        for index, (task, names) in enumerate(tasks)
    }
    try:
        while waiting:
            (ready,), _ = ray.wait(list(waiting))
            try:
                outcome = ray.get(ready)
            except ray.exceptions.RayError as error:
                outcome = getattr(error, "cause", error)
            yield waiting.pop(ready), outcome
    finally:
        # Cancelling a task as it finishes can abort this process inside Ray. Disconnecting ends
        # the tasks too, so that risk is taken only on a connection that stays up.
        if stays_up:
            for unfinished in waiting:
                ray.cancel(unfinished, force=True)

"""What the connected cluster's nodes can hold, and what they can reach."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from tuners.errors import ClusterError

NEW_NODE_SECONDS = 1200
ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Resources:
    """What one trial reserves."""

    cpus: float = 1
    gpus: float = 0
    autoscale: int = 0
    """The cluster adds nodes on demand: ask it to run this many trials at once."""


def slots(resources: Resources) -> int:
    """How many trials to run at once. Tune would wait for ever on a cluster that holds none."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    total = 0
    for node in nodes:
        fits = math.floor(node.get("CPU", 0) / resources.cpus + 1e-9)
        if resources.gpus:
            # A trial's share cannot span two GPUs.
            fits = min(fits, int(node.get("GPU", 0)) * math.floor(1 / resources.gpus + 1e-9))
        total += fits
    if total or (resources.autoscale and _node_arrives(resources)):
        return max(total, resources.autoscale)
    cpus, gpus = (max(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU"))
    remedy = "Ask for less, add a node, or pass --autoscale N if the cluster adds its own."
    if resources.autoscale:
        remedy = f"No larger one came in {NEW_NODE_SECONDS} s. Check the autoscaler's node types."
    raise ClusterError(
        f"A trial asks for {resources.cpus:g} CPUs and {resources.gpus:g} GPUs, but Ray's "
        f"nodes have at most {cpus:g} CPUs and {gpus:g} GPUs. {remedy}"
    )


def _node_arrives(resources: Resources) -> bool:
    """A waiting placement group is the demand that an autoscaler answers."""
    from ray.util import placement_group, remove_placement_group

    demand = placement_group([{"CPU": resources.cpus, "GPU": resources.gpus}])
    try:
        return demand.wait(NEW_NODE_SECONDS)
    finally:
        remove_placement_group(demand)


def faults(check: Callable[[], str | None]) -> list[str]:
    """Run `check` on every other node, and list what those that fail it say."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    own, remote = ray.get_runtime_context().get_node_id(), ray.remote(num_cpus=0)(lambda: check())
    answers = {
        f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})": remote.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote()
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != own
    }
    found = []
    for name, answer in answers.items():
        try:
            fault = ray.get(answer, timeout=ANSWER_SECONDS)
        except ray.exceptions.RayTaskError as error:
            fault = str(error.cause)
        except ray.exceptions.RayError:
            # A node that has just died will run no trial either.
            continue
        if fault:
            found.append(f"node {name}: {fault}")
    return found


@contextmanager
def environ(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

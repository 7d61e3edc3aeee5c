"""The least memory that a pack needs, found without allocating its weights."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from adaptlam.data.budget import memory
from adaptlam.data.pair import Layout
from adaptlam.errors import InputError, RunError
from adaptlam.networks.layers import Init
from adaptlam.networks.nets import Architecture, Net
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training.algorithms.base import AlgorithmSetup
from adaptlam.training.algorithms.registry import algorithm_for

FLOAT = 4
# While a checkpoint is written, the state is there twice more: as tensors joined, and as bytes.
CHECKPOINT_COPIES = 2
_REMEDY = "Lower --hidden, --seeds or --batch-size."


class Footprint(NamedTuple):
    """In bytes."""

    state: int
    """Of all the members: their weights, target networks and Adam's moments."""
    step: int
    """What one member's step adds: its gradients, its batch and the activations kept."""


def footprint(layout: Layout, settings: LearnerSettings, members: int) -> Footprint:
    if settings.algo == "tabular":
        return Footprint(2 * FLOAT * members * layout.states * layout.action_size, 0)
    shape = Architecture(layout, settings.hidden, settings.encoder, settings.layer_norm)
    # With no members, parameters have their shapes and no entries.
    setup = AlgorithmSetup(Init([]), shape, settings, torch.zeros(0, dtype=torch.float32))
    algorithm = algorithm_for(settings.algo, layout)(setup)
    sizes = [(math.prod(p.shape[1:]), p.requires_grad) for p in algorithm.parameters()]
    trained = sum(size for size, learns in sizes if learns)
    nets = [net for net in algorithm.modules() if isinstance(net, Net)]
    passes = len(nets) - len(algorithm.target_networks)
    if settings.algo == "cql" and not layout.discrete:
        # Each of two critics also values the actions drawn from three proposals.
        passes += math.ceil(6 * settings.cql_samples / settings.cql_stride)
    seen = 2 * (layout.states or math.prod(layout.observation_shape) + layout.past_size)
    each_sample = seen + passes * sum(settings.hidden)
    return Footprint(
        FLOAT * members * (sum(size for size, _ in sizes) + 2 * trained),
        FLOAT * (trained + settings.batch_size * each_sample),
    )


def check_memory(layout: Layout, settings: LearnerSettings, members: int) -> None:
    """`members` train together on this machine. What is counted is the least that they need."""
    state, step = footprint(layout, settings, members)
    copies = CHECKPOINT_COPIES * state
    needs = [("this process", state + max(step, copies), memory())]
    if settings.device == "cuda" and torch.cuda.is_available():
        whole = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
        needs = [("the GPU", state + step, whole), ("this process", copies, memory())]
    for place, need, room in needs:
        if need > room:
            raise InputError(
                f"Training {members} {'policy' if members == 1 else 'policies'} together would "
                f"take at least {need / 2**30:,.1f} GiB of memory, and {place} can have "
                f"{room / 2**30:,.1f} GiB. {_REMEDY}"
            )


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

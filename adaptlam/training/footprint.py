"""The least memory that a pack needs, found without allocating its weights."""

import math
from typing import NamedTuple

import torch

from adaptlam.data.pair import Layout
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training.algorithms.base import AlgorithmSetup
from adaptlam.training.algorithms.registry import algorithm_for
from adaptlam.training.networks.layers import Init
from adaptlam.training.networks.nets import Architecture, Net

FLOAT = 4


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
    seen = 2 * (layout.states or math.prod(layout.observation_shape))
    each_sample = seen + passes * sum(settings.hidden)
    return Footprint(
        FLOAT * members * (sum(size for size, _ in sizes) + 2 * trained),
        FLOAT * (trained + settings.batch_size * each_sample),
    )

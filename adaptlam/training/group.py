"""Members that share a forward and backward pass: as many of a pack as suit the memory."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from adaptlam.networks.memory import as_tensor
from adaptlam.training.algorithms.base import Algorithm, Batch
from adaptlam.training.optimiser import Optimiser
from adaptlam.training.sampler import Sampler, batches

M = TypeVar("M", bound=nn.Module)
# Libraries set themselves up in their first calls, which a graph must not record.
EAGER_CALLS = 3


def view(module: M, members: slice) -> M:
    """A module of some members only, whose tensors share memory with the whole one's."""
    parts = {
        id(whole): nn.Parameter(whole.data[members], whole.requires_grad)
        if isinstance(whole, nn.Parameter)
        else whole[members]
        for whole in module.state_dict(keep_vars=True).values()
    }
    return copy.deepcopy(module, parts)


def member_bytes(algorithm: Algorithm, sample: Batch) -> int:
    """What one member's step touches, found by a forward pass on a `[1, 1, ...]` sample."""
    alone, kept = view(algorithm, slice(1)), {}

    def note(tensor: Tensor) -> Tensor:
        kept[id(tensor.untyped_storage())] = tensor.untyped_storage()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda kept: kept):
        alone.losses(Batch._make(part.clone() for part in sample))
    for weights in alone.parameters():
        kept.pop(id(weights.untyped_storage()), None)
    activations = sum(storage.nbytes() for storage in kept.values()) * algorithm.settings.batch_size
    # A trained weight has a gradient and two moments beside it.
    return activations + sum(p.nbytes * (4 if p.requires_grad else 1) for p in alone.parameters())


def divide(members: int, most: int) -> list[slice]:
    """Into the fewest parts of at most `most`, as equal as they can be."""
    parts = math.ceil(members / max(most, 1))
    return [slice(*ends) for ends in pairwise(i * members // parts for i in range(parts + 1))]


class PolicyAverage:
    """The mean of a policy's weights over the last steps, which removes the updates' jitter."""

    def __init__(self, mean: nn.Module, current: nn.Module, first_step: int) -> None:
        """`mean` is a copy of `current`, and takes in its weights from step `first_step` on."""
        self._mean, self._current = list(mean.parameters()), list(current.parameters())
        self._first_step = first_step

    @torch.no_grad()
    def update(self, step: int) -> None:
        """To be called after the update of `step`, counted from 0."""
        if step >= self._first_step:
            torch._foreach_lerp_(self._mean, self._current, 1 / (step - self._first_step + 1))  # type: ignore[arg-type]


class GraphMemory:
    """One pool for a pack's graphs, or each would hold its own activations for good.

    They may share it in any order, as they run in turn and keep nothing in it between updates.
    """

    def __init__(self) -> None:
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        # A pool whose graphs have all been freed cannot take another.
        self.graphs: list[torch.cuda.CUDAGraph] = []


class Graphed:
    """Runs one update, which may only change tensors in place, and never reads one back."""

    def __init__(self, memory: GraphMemory) -> None:
        self._calls, self._graph = 0, torch.cuda.CUDAGraph()
        self._stream, self._pool = memory.stream, memory.pool
        memory.graphs.append(self._graph)

    def run(self, update: Callable[[Batch], None], batch: Batch) -> None:
        """`update` is not kept: its owner holds this, and a cycle would hold the GPU's memory."""
        self._calls += 1
        if self._calls <= EAGER_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                update(batch)
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._calls == EAGER_CALLS + 1:
            self._inputs = Batch._make(torch.empty_like(part) for part in batch)
            with torch.cuda.graph(self._graph, pool=self._pool, stream=self._stream):
                update(self._inputs)
        for kept, part in zip(self._inputs, batch, strict=True):
            kept.copy_(part)
        self._graph.replay()


class Group:
    def __init__(
        self,
        algorithm: Algorithm,
        samplers: Sequence[Sampler],
        average: PolicyAverage | None,
        memory: GraphMemory | None,
    ) -> None:
        """`samplers` are the target's and the source's. On a CPU there is no `memory`."""
        self._average, self._memory = average, memory
        self._graphs: dict[bool, Graphed] = {}
        self.algorithm, self.samplers, self.optimiser = algorithm, samplers, Optimiser(algorithm)
        self._device, algorithm.steps_taken = self.optimiser.steps.device, self.optimiser.steps
        self._in_use: list[Sampler] = []
        self._names: list[str] = []
        self._totals = self._weights = torch.zeros(())

    def weigh(self, lambdas: Sequence[float], for_actor: Sequence[float]) -> None:
        """The source's weight in each member's losses, and in those of its actor."""
        half, both = self.algorithm.settings.batch_size // 2, np.array([lambdas, for_actor])
        shares = np.stack([1 - both, both], axis=-1)
        # The third is for the losses of the target alone, unless it has no weight in any other.
        shares = np.concatenate([shares, [np.ceil(shares.max(axis=0)) * [1, 0]]]).astype(np.float32)
        # A half that no member weights adds nothing to any gradient, so it is not computed.
        used = [bool(share.any()) for share in shares.T]
        weights = as_tensor(np.repeat(shares[..., used] / half, half, axis=-1), self._device)
        in_use = [sampler for sampler, wanted in zip(self.samplers, used, strict=True) if wanted]
        if in_use == self._in_use:
            self._weights.copy_(weights)
        else:
            self._in_use, self._weights = in_use, weights
            # A graph cannot branch, so a step that leaves the actor alone has its own.
            if self._memory:
                kinds = {True, self.optimiser.moves_actor(0)}
                self._graphs = {with_actor: Graphed(self._memory) for with_actor in kinds}

    def rescaled(self) -> None:
        for sampler in self.samplers:
            sampler.rescaled()

    def value_size(self, step: int) -> Tensor:
        """The mean |V| `[K]` over a step's batch."""
        batch = next(batches(self._in_use, range(step, step + 1)))
        return (self.algorithm.value(batch.observations).abs() * self._weights[0]).sum(dim=1)

    def train(self, steps: range) -> None:
        for step, batch in zip(steps, batches(self._in_use, steps), strict=True):
            with_actor = self.optimiser.moves_actor(step)
            if self._graphs:
                self._graphs[with_actor].run(partial(self._update, with_actor), batch)
            else:
                self._update(with_actor, batch)
            if self._average:
                self._average.update(step)

    def take_losses(self) -> dict[str, np.ndarray]:
        """Each loss `[K]`, summed over the steps since the last call."""
        totals = self._totals.to("cpu", copy=True).numpy()
        self._totals.zero_()
        return dict(zip(self._names, totals, strict=True))

    def _update(self, with_actor: bool, batch: Batch) -> None:
        bf16 = self.algorithm.settings.bf16
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False) if bf16 else nullcontext():
            named = self.algorithm.losses(batch)
        if any(sampler.weighted for sampler in self._in_use):
            named["td"] = named["td"] * batch.weights
        usual, actor, target = self._weights
        own = dict.fromkeys(self.algorithm.actor_losses, actor)
        own |= dict.fromkeys(self.algorithm.target_losses, target)
        weights = [own.get(name, usual) for name in named]
        losses = (torch.stack(list(named.values())) * torch.stack(weights)).sum(dim=-1)
        self.optimiser.step(losses.sum(), with_actor)
        if not self._names:
            self._names, self._totals = list(named), torch.zeros_like(losses)
        self._totals += losses.detach()

"""Replaying an update as a CUDA graph, which launches its hundreds of small kernels in one call."""

from collections.abc import Callable

import torch

from adaptlam.training.algorithms.base import Batch

# Libraries set themselves up in their first calls, which a graph must not record.
EAGER_CALLS = 3


class Graphed:
    """Runs one update, which may only change tensors in place, and never reads one back."""

    def __init__(self) -> None:
        self._calls = 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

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
            with torch.cuda.graph(self._graph, stream=self._stream):
                update(self._inputs)
        for kept, part in zip(self._inputs, batch, strict=True):
            kept.copy_(part)
        self._graph.replay()

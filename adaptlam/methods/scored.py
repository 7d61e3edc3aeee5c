"""What DARA, IGDF and OTDF share: each gives every source row a score, and acts on the scores."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.sizes import inverse, spread
from adaptlam.methods.base import Method
from adaptlam.networks.adam import adam
from adaptlam.networks.torch_state import threads
from adaptlam.runs.arrays import Storable

# As in all three papers: rows from each dataset in an update, the networks, and Adam's rate.
BATCH, HIDDEN, LEARNING_RATE = 128, (256, 256), 3e-4
# The papers' updates are for a target of this many rows. More would memorise a smaller one.
USUAL_ROWS = 5000
# Rows that are scored at once, and the most of each dataset that fix the scaling.
PIECE, SCALING_ROWS = 1024, 20_000


@dataclass(frozen=True, eq=False)
class Scores(Storable):
    values: np.ndarray
    """`[N]`: higher where a row of the source is more like the target."""


class RowTable:
    """Some columns of the rows of either dataset, standardised so that units do not matter."""

    def __init__(
        self, columns: Callable[[Transitions, np.ndarray], np.ndarray], *datasets: Transitions
    ) -> None:
        """The `datasets` count equally in the scaling, whatever their sizes."""
        self._columns, rng = columns, np.random.default_rng(0)
        sample = np.vstack([columns(d, rng.integers(len(d), size=SCALING_ROWS)) for d in datasets])
        self._centre, self._factor = sample.mean(axis=0, dtype=np.float64), inverse(spread(sample))
        self.width = sample.shape[1]

    def __call__(self, data: Transitions, rows: np.ndarray) -> Tensor:
        """`[len(rows), width]`."""
        scaled = (self._columns(data, rows) - self._centre) * self._factor
        return torch.from_numpy(scaled.astype(np.float32))


class Scored(Method):
    name: ClassVar[str]

    @classmethod
    def objection(cls, layout: Layout) -> str | None:
        kind = {"image": "images", "state": "state ids"}.get(layout.observation_kind)
        return kind and f"it compares observations that are vectors, and these are {kind}"

    @abstractmethod
    def score(self, target: Transitions, source: Transitions) -> np.ndarray:
        """`[N]`, for the source's rows."""

    def scores(self, target: Transitions, source: Transitions) -> np.ndarray:
        """Kept with the job's models, so that a later stage or a resumed job has the same."""

        def fit() -> Scores:
            if not (target.next_known.any() and source.next_known.any()):
                return Scores(np.zeros(len(source), np.float32))
            # Threads would change the order of sums, and with it which rows a filter keeps.
            with torch.no_grad(), threads(1):
                found = self.score(_moves(target), _moves(source))
            # A row with no known move is neither like the target's nor unlike them.
            values = np.full(len(source), np.median(found), found.dtype)
            values[source.next_known] = found
            return Scores(values)

        return self.models.once(self.name, Scores, fit, target, source).values

    def pairs(self, data: Transitions, rows: np.ndarray) -> np.ndarray:
        """(s, a) of some rows, with a discrete action as one column for each choice."""
        actions, layout = data.actions[rows], self.models.layout
        coded = actions[:, None] == np.arange(layout.action_size) if layout.discrete else actions
        return np.hstack([data.frames[data.frame_index[rows]], coded])


def _moves(data: Transitions) -> Transitions:
    return data if data.next_known.all() else data.take(np.flatnonzero(data.next_known))


def arrivals(data: Transitions, rows: np.ndarray) -> np.ndarray:
    """s′ of some rows."""
    return data.frames[data.next_frame_index[rows]]


def in_pieces(score: Callable[[np.ndarray], Tensor], rows: int) -> np.ndarray:
    """The score of every row, with only a piece of them in the networks at a time."""
    # One array from the start: small results between the large temporaries would pin the heap.
    found = np.empty(rows, np.float32)
    for start in range(0, rows, PIECE):
        piece = np.arange(start, min(start + PIECE, rows))
        found[piece] = score(piece).numpy()
    return found


def minimise(
    loss: Callable[[], Tensor], networks: Sequence[nn.Module], updates: int, target_rows: int
) -> None:
    """`loss` draws a new batch on each call. A target under `USUAL_ROWS` gets fewer `updates`."""
    weights: list[Tensor] = [weight for network in networks for weight in network.parameters()]
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    count = weights[0].new_zeros(())
    for _ in range(updates * min(target_rows, USUAL_ROWS) // USUAL_ROWS):
        with torch.enable_grad():
            gradients = [g.contiguous() for g in torch.autograd.grad(loss(), weights)]
        count += 1
        adam(weights, gradients, means, squares, count, LEARNING_RATE)


def best_rows(
    source: Transitions, weights: np.ndarray, scores: np.ndarray, share: float
) -> Transitions:
    """The `share` of the rows with the highest `scores`, in their order and with their `weights`.

    The papers filter each batch. Filtering once keeps the same rows on average, and a member's
    loss on one row then does not depend on the others.
    """
    kept = np.sort(np.argsort(-scores, kind="stable")[: max(round(share * len(source)), 1)])
    own = 1 if source.weights is None else source.weights[kept]
    return replace(source.take(kept), weights=(own * weights[kept]).astype(np.float32))

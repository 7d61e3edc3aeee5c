"""What a network sees of a plant that has set-points, cyclic columns or memory.

The *signals* are the standardised columns, with a cosine in place of a cyclic one; those columns'
sines; each set-point's error at two scales; and of the past, the share filled, then each step's
changes and action. Earlier actions are given as moves. Every signal is sign(x)·log(1 + |x|) of
a linear function x, so that small values show, large ones stay in reach, and all take one product.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.networks.moments import NOTHING, Mixture

# The fine scale of an error, in its mean sizes, and of a move, in halves of the action's range.
FINE_ERROR, FINE_MOVE = 0.05, 0.1
MAX_ROWS = 50_000


def are_derived(layout: Layout) -> bool:
    return bool(layout.memory or layout.setpoints or layout.cyclic)


def shape(layout: Layout) -> tuple[int, int]:
    """Of the matrix: a row for each input of `_extended` and one of offsets, a column a signal."""
    raw, cycles = layout.observation_shape[0] + layout.past_size, len(layout.cyclic)
    return raw + 2 * cycles + len(_turning(layout)) + 1, raw + cycles + 2 * len(layout.setpoints)


def of(layout: Layout, raw: Tensor, matrix: Tensor) -> Tensor:
    """`[K, B, signals]`, from observations `[K, B, ...]` that are each followed by their past."""
    x = torch.baddbmm(matrix[:, -1:], _extended(layout, raw), matrix[:, :-1])
    return x.abs().log1p() * x.detach().sign()


def last_action(layout: Layout, signals: Tensor) -> tuple[Tensor, Tensor]:
    """In [−1, 1], and whether the episode has had one."""
    if not layout.memory:
        none = signals.new_zeros(*signals.shape[:-1], layout.action_size)
        return none, none > 0
    start = shape(layout)[1] - layout.past_size
    first = start + 1 + layout.observation_shape[0]
    own = signals[..., first : first + layout.action_size]
    return (own.abs().exp() - 1) * own.sign(), signals[..., start, None] > 0


def fit(
    layout: Layout,
    mixture: Mixture,
    mean: np.ndarray,
    spread: np.ndarray,
    middle: np.ndarray,
    radius: np.ndarray,
) -> np.ndarray:
    """Each member's matrix, given how it scales observations `[K, D]` and actions `[K, A]`."""
    size, (rows, _) = layout.observation_shape[0], shape(layout)
    each, turning, cycles = np.eye(rows)[:, None], _turning(layout), len(layout.cyclic)
    one, (cosines, sines, turned) = (
        each[-1],
        np.split(each[size + layout.past_size :], [cycles, 2 * cycles]),
    )
    found = [(each[j] - mean[:, [j]] * one) / spread[:, [j]] for j in range(size)]
    for cycle, cosine in zip(layout.cyclic, cosines, strict=True):
        found[cycle.column] = cosine
    found += [*sines]
    for pair in layout.setpoints:
        error = turned[turning.index(pair)] if pair in turning else each[pair[0]] - each[pair[1]]
        usual = _usual(mixture, lambda seen, _, pair=pair: _error(layout, seen, *pair))  # type: ignore[misc]
        found += [error / usual, error / (FINE_ERROR * usual)]
    if layout.memory:
        usual, past = _usual(mixture, layout.change), each[size + 1 : size + layout.past_size]
        found.append(each[size])
        steps = past.reshape(layout.memory, -1, 1, rows)
        for back, step in enumerate(steps):
            found += [step[j] / usual[:, [j]] for j in range(size)]
            for j, action in enumerate(step[size:]):
                if layout.discrete:
                    found.append(action)
                elif back:
                    found.append(
                        (steps[back - 1, size + j] - action) / (FINE_MOVE * radius[:, [j]])
                    )
                else:
                    found.append((action - middle[:, [j]] * one) / radius[:, [j]])
    return np.stack([np.broadcast_to(signal, (len(mean), rows)) for signal in found], axis=2)


def _extended(layout: Layout, raw: Tensor) -> Tensor:
    """With what is not linear in it: cosines, sines, and errors that go round a cycle."""
    if not layout.cyclic:
        return raw
    angles = [raw[..., c.column, None] * (2 * np.pi / c.period) for c in layout.cyclic]
    errors = [_error(layout, raw, *pair) for pair in _turning(layout)]
    return torch.cat([raw, *map(torch.cos, angles), *map(torch.sin, angles), *errors], dim=-1)


def _turning(layout: Layout) -> list[tuple[int, int]]:
    cyclic = [cycle.column for cycle in layout.cyclic]
    return [pair for pair in layout.setpoints if pair[0] in cyclic]


def _error(layout: Layout, seen: Tensor, measured: int, wanted: int) -> Tensor:
    error = seen[..., measured, None] - seen[..., wanted, None]
    turn = next((cycle.period for cycle in layout.cyclic if cycle.column == measured), None)
    return (error + turn / 2) % turn - turn / 2 if turn else error


def _usual(mixture: Mixture, of_steps: Callable[[Tensor, Tensor], Tensor]) -> np.ndarray:
    """`[K, ...]`: the mean size of something that observations and next observations give."""

    def size(data: Transitions) -> np.ndarray:
        rows = slice(None, None, -(-len(data) // MAX_ROWS))
        both = (data.frames[index[rows]] for index in (data.frame_index, data.next_frame_index))
        sizes = of_steps(*map(torch.tensor, both)).abs().numpy()[data.next_known[rows]]
        return sizes.sum(axis=0) / max(len(sizes), 1)

    sizes = mixture.mean(size)
    return np.where(sizes > NOTHING, sizes, 1)

"""The estimators on images, where a dataset's fit at a frame is its value at the nearest frame.

A regression on pixels cannot predict a scene that it has not seen, and does not use one that it
has. With nearest frames, ς falls as the target covers its own scenes, and ξ as the source does.
"""

import numpy as np
import torch

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.networks import whitening
from adaptlam.prediction.decomposition import error_terms, regions

PIECE = 256


class Neighbours:
    """It answers as `Regressions` does."""

    def __init__(self, pair: Pair, fold: np.ndarray, seed: int) -> None:
        target, source = pair.target, pair.source
        self._points, theirs = _points(target), _points(source)
        self._seed, self._seen = seed, 1 - 1 / (fold.max() + 1)
        self._in_source = _nearest(self._points, target.actions, theirs, source.actions)
        self._in_target = np.empty(len(target), int)
        for k in range(fold.max() + 1):
            held, kept = np.flatnonzero(fold == k), np.flatnonzero(fold != k)
            asked, known = ((self._points[rows], target.actions[rows]) for rows in (held, kept))
            self._in_target[held] = kept[_nearest(*asked, *known)]

    def terms(self, y: np.ndarray, in_source: np.ndarray) -> np.ndarray:
        return error_terms(y, self.from_source(in_source), y[self._in_target], self._seen)

    def from_source(self, in_source: np.ndarray) -> np.ndarray:
        return in_source[self._in_source]

    def cells(self) -> np.ndarray:
        return regions(self._points, self._seed)


def _points(data: Transitions) -> np.ndarray:
    pieces = np.array_split(data.frame_index, -(-len(data) // PIECE))
    small = [whitening.thumbnails(torch.from_numpy(data.frames[piece])) for piece in pieces]
    return torch.cat(small).numpy()


def _nearest(
    points: np.ndarray, actions: np.ndarray, known: np.ndarray, known_actions: np.ndarray
) -> np.ndarray:
    """For each point, the row of `known` that is nearest, with the same choice if any has it."""
    sizes, found = np.square(known).sum(axis=1), []
    for part in np.array_split(np.arange(len(points)), -(-len(points) // PIECE)):
        apart = sizes - 2 * points[part] @ known.T
        if actions.ndim == 1:
            # No two thumbnails lie further apart than they have values.
            apart += np.float32(known.shape[1]) * (actions[part, None] != known_actions)
        found.append(apart.argmin(axis=1))
    return np.concatenate(found)

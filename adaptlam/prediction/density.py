"""β: how much denser the target is than the source, where the target has samples."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions

NEIGHBOURS = 10
MAX_ROWS = 2000
THUMBNAIL = 16
# With this many independent groups of target rows, log β is trusted by half.
HALF_TRUST_GROUPS = 10


class Density(NamedTuple):
    beta: float
    overlap: float
    """1 when the two datasets cover the same states and actions, 0 when they share none."""


def density(pair: Pair, groups: np.ndarray, fold: np.ndarray, rng: np.random.Generator) -> Density:
    """Counts each dataset among the nearest neighbours of held-out target rows.

    The two reference sets have one size and are drawn in runs of one length, since runs of
    neighbouring steps cover less ground than scattered rows do.
    """
    source_groups = splits.blocks(pair.source, int(np.bincount(groups).max()))
    folds = int(fold.max()) + 1
    counts = []
    for k in range(folds):
        held, kept = np.flatnonzero(fold == k), np.flatnonzero(fold != k)
        size = min(len(kept), len(pair.source), MAX_ROWS)
        asked = rng.permutation(held)[: MAX_ROWS // folds]
        ours = kept[splits.sample_rows(groups[kept], size, rng)]
        theirs = splits.sample_rows(source_groups, size, rng)
        points = _points(pair, np.concatenate([asked, ours]), theirs)
        distances = cdist(points[: len(asked)], points[len(asked) :], "sqeuclidean")
        rank = min(NEIGHBOURS, 2 * size) - 1
        # Ties all count, so repeated pairs give the plain ratio of their counts.
        near = distances <= np.partition(distances, rank, axis=1)[:, [rank]]
        counts.append(np.stack([near[:, :size].sum(axis=1), near[:, size:].sum(axis=1)]))
    in_target, in_source = np.concatenate(counts, axis=1)
    log_ratio = np.mean(np.log((in_target + 1) / (in_source + 1)))
    shrinkage = 1 / (1 + HALF_TRUST_GROUPS / (groups.max() + 1))
    overlap = min(1.0, 2 * np.mean(in_source / (in_target + in_source)))
    return Density(float(np.exp(shrinkage * log_ratio)), float(overlap))


def _points(pair: Pair, target_rows: np.ndarray, source_rows: np.ndarray) -> np.ndarray:
    """(s, a) as vectors in which distance means something."""
    parts = (pair.target, target_rows), (pair.source, source_rows)
    seen = np.concatenate([_features(data, rows) for data, rows in parts])
    done = np.concatenate([data.actions[rows] for data, rows in parts])
    seen = _standardised(seen)
    if pair.layout.observation_kind == "image":
        # Hundreds of pixels would drown the action.
        seen *= np.sqrt(THUMBNAIL / seen.shape[1])
    if pair.layout.discrete:
        present, ids = np.unique(done, return_inverse=True)
        return np.hstack([seen, np.eye(len(present))[ids]])
    return np.hstack([seen, _standardised(done)])


def _features(data: Transitions, rows: np.ndarray) -> np.ndarray:
    frames = data.frames[data.frame_index[rows]]
    if data.observation_kind == "image":
        down, across = (max(1, side // THUMBNAIL) for side in data.observation_shape[:2])
        frames = frames[:, down // 2 :: down, across // 2 :: across]
    return frames.reshape(len(rows), -1).astype(np.float64)


def _standardised(points: np.ndarray) -> np.ndarray:
    spread = points.std(axis=0)
    return points / np.where(spread > 0, spread, 1)

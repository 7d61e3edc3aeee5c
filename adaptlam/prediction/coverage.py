"""A second estimate of λ for images, from the target's rows that the source has seen too.

A regression on pixels cannot predict a scene that it has not seen, and the formula counts that
failure as variance in the target and as bias in the source, whatever the source holds. Where the
source has the same scene and action, its own backup shows its real bias.
"""

import numpy as np
import torch

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.networks import whitening
from adaptlam.prediction import decomposition
from adaptlam.prediction.regressions import Regressions
from adaptlam.prediction.theory.bounds import optimal_lambda

MAX_ROWS, PIECE = 2000, 256


def coverage_lambda(pair: Pair, fits: Regressions, y: np.ndarray, in_source: np.ndarray) -> float:
    """The share of the target's rows that the source has seen, times Corollary 2's λ on those.

    Args:
        y, in_source: The backups of the target's rows `[N]` and of the source's `[M]`.
    """
    rows = np.linspace(0, len(y) - 1, min(len(y), MAX_ROWS)).astype(int)
    twins = twin_rows(pair, rows)
    seen, twins = rows[twins >= 0], twins[twins >= 0]
    if not len(seen):
        return 0.0
    from_target = fits.from_target(y, in_source.mean())[seen]
    terms = decomposition.error_terms(y[seen], in_source[twins], from_target, 1)
    varsigma, xi = decomposition.errors(terms, np.zeros_like(seen))
    return len(seen) / len(rows) * float(optimal_lambda(varsigma, xi, 1))


def twin_rows(pair: Pair, rows: np.ndarray) -> np.ndarray:
    """For each of these target rows, the source's row with the nearest frame, or −1.

    It must have the same discrete action, and lie nearer than a usual step changes a frame.
    """
    target, source = pair.target, pair.source
    ours, following = (
        _thumbnails(target, index[rows]) for index in (target.frame_index, target.next_frame_index)
    )
    theirs = _thumbnails(source, source.frame_index)
    steps = np.square(following - ours).sum(axis=1)
    reach = np.median(steps[steps > 0]) if steps.any() else 0
    sizes, found = np.square(theirs).sum(axis=1), []
    for part in np.array_split(np.arange(len(rows)), -(-len(rows) // PIECE)):
        apart = sizes - 2 * ours[part] @ theirs.T
        if pair.layout.discrete:
            apart[target.actions[rows[part], None] != source.actions] = np.inf
        nearest = apart.argmin(axis=1)
        near = np.square(ours[part] - theirs[nearest]).sum(axis=1) <= reach / 2
        found.append(np.where(near & np.isfinite(apart.min(axis=1)), nearest, -1))
    return np.concatenate(found)


def _thumbnails(data: Transitions, index: np.ndarray) -> np.ndarray:
    pieces = np.array_split(index, -(-len(index) // PIECE))
    return torch.cat(
        [whitening.thumbnails(torch.from_numpy(data.frames[p])) for p in pieces]
    ).numpy()

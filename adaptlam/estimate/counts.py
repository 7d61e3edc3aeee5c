"""The estimator's regressions and β on a table, where they are means and counts."""

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.estimate.density import Density
from adaptlam.estimate.regressions import HeldOutFits
from adaptlam.learners.tabular import pair_ids


def held_out_means(
    pair: Pair, backups: tuple[np.ndarray, np.ndarray], fold: np.ndarray
) -> HeldOutFits:
    """At a pair that only one dataset has, λ makes no difference, so the row counts as 0."""
    (ours, theirs, size), y = _ids(pair), backups[0]
    from_source, from_target = _means(theirs, backups[1], size)[ours], np.empty_like(y)
    for k in range(fold.max() + 1):
        held = fold == k
        from_target[held] = _means(ours[~held], y[~held], size)[ours[held]]
    both = ~np.isnan(from_source + from_target)
    return HeldOutFits(y, np.where(both, from_source, 0), [np.where(both, from_target, 0)])


def count_ratios(pair: Pair) -> Density:
    """The geometric mean of the frequency ratio, over target rows that the source also has."""
    ours, theirs, size = _ids(pair)
    in_target, in_source = (np.bincount(i, minlength=size)[ours] / len(i) for i in (ours, theirs))
    shared = in_source > 0
    beta = np.exp(np.log(in_target[shared] / in_source[shared]).mean()) if shared.any() else 1
    return Density(float(beta), min(1.0, float(2 * np.mean(in_source / (in_target + in_source)))))


def _ids(pair: Pair) -> tuple[np.ndarray, np.ndarray, int]:
    layout = pair.layout
    size = layout.states * layout.action_size
    return pair_ids(pair.target, layout), pair_ids(pair.source, layout), size


def _means(ids: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    counts = np.bincount(ids, minlength=size)
    return np.bincount(ids, values, size) / np.where(counts > 0, counts, np.nan)

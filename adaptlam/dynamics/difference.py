"""Fitting what the source model leaves over on the target's rows, one column at a time."""

from typing import NamedTuple

import numpy as np

from adaptlam.dynamics import evidence
from adaptlam.dynamics.evidence import Moments, Prior
from adaptlam.dynamics.features import Design


class Rows(NamedTuple):
    """How the target's rows count."""

    counts: np.ndarray
    """`[N]`: how many times each does."""
    follows: np.ndarray
    """`[N]`: whether the row before it is the step before it."""
    fold: np.ndarray
    """`[N]`: the rows that are held out together."""


class Difference(NamedTuple):
    weights: np.ndarray
    """`[K, F]`"""
    held_out: np.ndarray
    """`[N, K]`: what is still left of each row, by weights that were fitted without its fold."""


def fit_difference(
    design: Design, left: np.ndarray, floors: np.ndarray, priors: list[Prior], rows: Rows
) -> Difference:
    """Regress `left` `[N, K]` on the design. A column's noise is at least `floors` `[K]`."""
    weights, held_out = np.zeros((len(priors), priors[0].groups.shape[1])), left.copy()
    parts = [np.flatnonzero(rows.fold == fold) for fold in np.unique(rows.fold)]
    shared = [design.shared[part] for part in parts]
    weighted = [x.T * rows.counts[part] for x, part in zip(shared, parts, strict=True)]
    grams = [w @ x for w, x in zip(weighted, shared, strict=True)]

    def tables(own: np.ndarray) -> np.ndarray:
        """For each fold, the products of the shared features and `own` with each other."""
        found = []
        for part, gram, w in zip(parts, grams, weighted, strict=True):
            mixed, corner = w @ own[part], own[part].T * rows.counts[part] @ own[part]
            found.append(np.vstack([np.hstack([gram, mixed]), np.hstack([mixed.T, corner])]))
        return np.array(found)

    def solve(table: np.ndarray, prior: Prior, share: float, floor: float) -> np.ndarray:
        total, count = share * table, share * rows.counts.sum()
        moments = Moments(total[:-1, :-1], total[:-1, -1], total[-1, -1], count)
        return share * evidence.variances(moments, prior, floor)

    for k, prior in enumerate(priors):
        size = np.sqrt(np.average(np.square(left[:, k]), weights=rows.counts))
        if size <= floors[k]:
            continue
        y, floor = left[:, k] / size, max((floors[k] / size) ** 2, 1e-6)
        x = np.hstack([design.shared, design.own[k]])
        table = tables(np.column_stack([design.own[k], y])).sum(axis=0)
        relative = solve(table, prior, 1, floor)
        surprise = y - x @ evidence.weights(table[:-1, :-1], table[:-1, -1], relative)
        before = np.roll(surprise, 1) * rows.follows
        echo = before @ surprise / max(surprise @ surprise, 1e-12)
        # Errors that last from step to step make the rows worth fewer independent ones.
        share = float(np.clip((1 - echo) / (1 + echo), 0.1, 1))
        # A sensor's noise enters one step's change and leaves in the next, which looks like a
        # pull toward the logs' mean. The last step's surprise takes that up, and is then dropped.
        lagged = k > 0 and echo < 0.1
        folds = tables(np.column_stack([design.own[k], before * lagged, y]))
        groups = np.pad(prior.groups, ((0, 1), (0, 1)))
        groups[-1, -1] = 1
        table = folds.sum(axis=0)
        relative = solve(table, Prior(groups, np.append(prior.caution, 0.5)), share, floor)
        guess = np.zeros(len(y))
        for part, held in zip(parts, folds, strict=True):
            rest = table - held
            guess[part] = x[part] @ evidence.weights(rest[:-1, :-1], rest[:-1, -1], relative)[:-1]
        trust = np.clip(guess @ y / max(guess @ guess, 1e-12), 0, 1)
        found = evidence.weights(table[:-1, :-1], table[:-1, -1], relative)[:-1]
        weights[k], held_out[:, k] = size * trust * found, size * (y - trust * guess)
    return Difference(weights, held_out)

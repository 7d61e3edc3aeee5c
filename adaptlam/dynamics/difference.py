"""Fitting what the source model leaves over on the target's rows, one column at a time."""

from typing import NamedTuple

import numpy as np

from adaptlam.dynamics import evidence
from adaptlam.dynamics.columns import uncensored
from adaptlam.dynamics.evidence import Moments, Prior
from adaptlam.dynamics.features import Design

ROUGH_ROUNDS, ROUNDS, WALL_ROUNDS = 4, 12, 5


class Rows(NamedTuple):
    """How the target's rows count."""

    counts: np.ndarray
    """`[N]`: how many times each does."""
    follows: np.ndarray
    """`[N]`: whether the row before it is the step before it."""
    sides: np.ndarray
    """`[N, K]`: as `censoring` gives them."""
    fold: np.ndarray
    """`[N]`: the rows that are held out together."""


class Difference(NamedTuple):
    weights: np.ndarray
    """`[K, F]`"""
    held_out: np.ndarray
    """`[N, K]`: what is still left of each row, by weights that were fitted without its fold."""

    def plus(self, other: "Difference") -> "Difference":
        return Difference(self.weights + other.weights, self.held_out + other.held_out)


class Products:
    """For each fold, the products of all features with each other. The shared are done once."""

    def __init__(self, shared: np.ndarray, rows: Rows) -> None:
        self.parts = [np.flatnonzero(rows.fold == fold) for fold in np.unique(rows.fold)]
        self.rows = rows
        self._weighted = [shared[part].T * rows.counts[part] for part in self.parts]
        self._grams = [w @ shared[p] for w, p in zip(self._weighted, self.parts, strict=True)]

    def __call__(self, own: np.ndarray) -> np.ndarray:
        """`[folds, S + O, S + O]`, with `own` `[N, O]` after the shared features."""
        split = len(self._grams[0])
        tables = np.empty((len(self.parts), *[split + own.shape[1]] * 2))
        for k, part in enumerate(self.parts):
            tables[k, :split, :split] = self._grams[k]
            tables[k, :split, split:] = self._weighted[k] @ own[part]
            tables[k, split:, :split] = tables[k, :split, split:].T
            tables[k, split:, split:] = own[part].T * self.rows.counts[part] @ own[part]
        return tables


def fit_difference(
    design: Design, left: np.ndarray, floors: np.ndarray, priors: list[Prior], rows: Rows
) -> Difference:
    """Regress `left` `[N, K]` on the design. A column smaller than `floors` `[K]` is left alone."""
    weights = np.zeros((len(priors), priors[0].groups.shape[1]))
    held_out, products = uncensored(left, np.zeros(1), rows.sides), Products(design.shared, rows)
    sizes = np.sqrt(np.average(np.square(held_out), axis=0, weights=rows.counts))
    for k in np.flatnonzero(sizes > floors).tolist():
        least_noise = max((floors[k] / sizes[k]) ** 2, 1e-6)
        found = _fit_column(design, k, left[:, k] / sizes[k], least_noise, priors[k], products)
        weights[k], held_out[:, k] = sizes[k] * found.weights, sizes[k] * found.held_out
    return Difference(weights, held_out)


def _fit_column(
    design: Design, k: int, seen: np.ndarray, least_noise: float, prior: Prior, products: Products
) -> Difference:
    rows, x = products.rows, np.hstack([design.shared, design.own[k]])
    y = uncensored(seen, np.zeros(1), rows.sides[:, k])
    table = products(np.column_stack([design.own[k], y])).sum(axis=0)
    relative = evidence.variances(_moments(table, rows, 1), prior, least_noise, ROUGH_ROUNDS)
    guess = x @ _weights(table, relative)
    for _ in range(WALL_ROUNDS if rows.sides[:, k].any() else 0):
        y = uncensored(seen, guess, rows.sides[:, k])
        guess = x @ evidence.weights(table[:-1, :-1], x.T @ (rows.counts * y), relative)

    surprise = y - guess
    previous = np.roll(surprise, 1) * rows.follows
    persistence = previous @ surprise / max(surprise @ surprise, 1e-12)
    # Errors that last from step to step make the rows worth fewer independent ones.
    worth = float(np.clip((1 - persistence) / (1 + persistence), 0.1, 1))
    # A sensor's noise enters one step's change and leaves in the next, which looks like a pull
    # toward the logs' mean. The previous surprise takes that up, and its weight is then dropped.
    previous *= k > 0 and persistence < 0.1
    tables = products(np.column_stack([design.own[k], previous, y]))
    table, groups = tables.sum(axis=0), np.pad(prior.groups, ((0, 1), (0, 1)))
    groups[-1, -1] = 1
    prior = Prior(groups, np.append(prior.caution, 0.5))
    relative = worth * evidence.variances(_moments(table, rows, worth), prior, least_noise, ROUNDS)

    for part, held in zip(products.parts, tables, strict=True):
        guess[part] = x[part] @ _weights(table - held, relative)[:-1]
    # Only as much of the fit is kept as carries over from some episodes to others.
    trust = np.clip(rows.counts @ (guess * y) / max(rows.counts @ np.square(guess), 1e-12), 0, 1)
    return Difference(trust * _weights(table, relative)[:-1], y - trust * guess)


def _moments(table: np.ndarray, rows: Rows, worth: float) -> Moments:
    table = worth * table
    return Moments(table[:-1, :-1], table[:-1, -1], table[-1, -1], worth * rows.counts.sum())


def _weights(table: np.ndarray, relative: np.ndarray) -> np.ndarray:
    return evidence.weights(table[:-1, :-1], table[:-1, -1], relative)

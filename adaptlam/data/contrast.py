"""Where a target and a source differ: what `inspect` says of two datasets."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.data.summary import Summary, summarise
from adaptlam.data.transitions import Transitions

MAX_ROWS, MAX_QUERIES, THUMBNAIL_SIDE = 20_000, 2000, 16
# A dataset covers this share of its own held-out episodes.
OWN_COVERAGE = 0.95


class Difference(BaseModel):
    name: str
    target: tuple[float, float]
    """Mean and standard deviation."""
    source: tuple[float, float]
    distance: float
    """Kolmogorov–Smirnov, or total variation for ids: 0 when alike and 1 when disjoint."""


class Contrast(BaseModel):
    target: Summary
    source: Summary
    target_covered: float | None
    """The share of the target's observations that lie among the source's."""
    source_covered: float | None
    observations: list[Difference]
    actions: list[Difference]
    rewards: Difference
    episode_lengths: Difference
    returns: Difference
    warnings: list[str]


class Quantity(NamedTuple):
    """One number's values in the target and in the source."""

    name: str
    target: np.ndarray
    source: np.ndarray
    ids: bool = False

    def difference(self) -> Difference:
        values = np.unique(np.concatenate([self.target, self.source]))
        below = [
            np.searchsorted(np.sort(own), values, "right") / len(own)
            for own in (self.target, self.source)
        ]
        gap = below[0] - below[1]
        distance = np.abs(np.diff(gap, prepend=0)).sum() / 2 if self.ids else np.abs(gap).max()
        target, source = (
            (own.mean(dtype=np.float64), own.std(dtype=np.float64))
            for own in (self.target, self.source)
        )
        return Difference(name=self.name, target=target, source=source, distance=distance)


class Samples:
    """The quantities of a pair, from an even sample of each dataset's rows."""

    def __init__(self, pair: Pair) -> None:
        self.pair, layout, both = pair, pair.layout, (pair.target, pair.source)
        self._rows = [_spread(np.arange(len(data)), MAX_ROWS) for data in both]
        self.points = [_points(data, rows) for data, rows in zip(both, self._rows, strict=True)]
        if layout.observation_kind == "image":
            self.observations = [Quantity("brightness", *_means(self.points))]
        else:
            ids = layout.observation_kind == "state"
            self.observations = _columns("observation", layout.observation_names, self.points, ids)
        actions = [data.actions[rows] for data, rows in zip(both, self._rows, strict=True)]
        self.actions = _columns("action", layout.action_names, actions, layout.discrete)
        self.rewards = Quantity("reward", pair.target.rewards, pair.source.rewards)
        ours, theirs = (np.bincount(data.episode_ids) for data in both)
        self.lengths = Quantity("episode length", ours, theirs)
        self.returns = Quantity("episode return", pair.target.returns(), pair.source.returns())

    def standardised(self) -> list[np.ndarray]:
        """The observations `[M, D]`, with both datasets counting alike in each column's spread."""
        variance = sum(points.var(axis=0, dtype=np.float64) for points in self.points) / 2
        spread = np.sqrt(np.where(variance > 1e-12, variance, 1))
        return [(points - self.points[1].mean(axis=0)) / spread for points in self.points]

    def covered(self, own: int) -> float | None:
        """The share of dataset `own`'s observations that the other one covers.

        A point is covered when it is as near to some of the other's episodes as the rest are.
        """
        from sklearn.neighbors import NearestNeighbors

        other = (self.pair.target, self.pair.source)[1 - own]
        if other.observation_kind == "state":
            return float(np.isin(self.points[own], other.observations).mean())
        if len(other) < 2 * splits.MIN_ROWS_PER_FOLD:
            return None
        points = self.standardised()
        held = splits.split(other, 2, 0)[1][self._rows[1 - own]] == 0
        index = NearestNeighbors(n_neighbors=1).fit(points[1 - own][~held])
        usual, found = (
            index.kneighbors(_spread(queries, MAX_QUERIES))[0]
            for queries in (points[1 - own][held], points[own])
        )
        # Distances between equal points come out slightly above 0.
        return float(np.mean(found <= np.quantile(usual, OWN_COVERAGE) + 1e-4))

    def contrast(self) -> Contrast:
        return Contrast(
            target=summarise(self.pair.target),
            source=summarise(self.pair.source),
            target_covered=self.covered(0),
            source_covered=self.covered(1),
            observations=[quantity.difference() for quantity in self.observations],
            actions=[quantity.difference() for quantity in self.actions],
            rewards=self.rewards.difference(),
            episode_lengths=self.lengths.difference(),
            returns=self.returns.difference(),
            warnings=self.pair.warnings,
        )


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    """Drawn at random, since a stride could keep step with the episodes."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def _points(data: Transitions, rows: np.ndarray) -> np.ndarray:
    frames = data.frames
    if data.observation_kind == "image":
        down, across = (-(-side // THUMBNAIL_SIDE) for side in data.observation_shape[:2])
        frames = frames[:, ::down, ::across]
    return frames[data.frame_index[rows]].reshape(len(rows), -1).astype(np.float32)


def _means(both: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return both[0].mean(axis=1), both[1].mean(axis=1)


def _columns(
    kind: str, names: tuple[str, ...], both: list[np.ndarray], ids: bool
) -> list[Quantity]:
    ours, theirs = (values.reshape(len(values), -1).T for values in both)
    labels = names or [str(i) if len(ours) > 1 else "" for i in range(len(ours))]
    return [
        Quantity(f"{kind} {label}".strip(), target, source, ids)
        for label, target, source in zip(labels, ours, theirs, strict=True)
    ]

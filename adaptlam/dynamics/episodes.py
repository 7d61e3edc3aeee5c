"""How long an episode is, and which stretches of the logs count as episodes."""

from dataclasses import dataclass

import numpy as np

from adaptlam.data.transitions import Transitions

LONGEST_DEFAULT = 1000
FEW = 4
# Where none fails, episodes that were cut short are left out if the rest hold this share of rows.
MOSTLY = 2 / 3


def horizon_of(target: Transitions, source: Transitions, given: int | None = None) -> int:
    """The steps in an episode: as `given`, or else as far as the data shows."""
    # No model can tell that the clock ends an episode, so none is played beyond that.
    if limit := target.time_limit:
        return min(limit, given or LONGEST_DEFAULT)
    if given:
        return given
    lengths = np.bincount(target.episode_ids)
    ended = target.terminated[np.cumsum(lengths) - 1]
    longest = int(lengths.max())
    # Where the task ended every long episode itself, the logs do not show the time limit.
    if ended.any() and np.count_nonzero((lengths == longest) & ~ended) < 2:
        longest = max(longest, int(np.bincount(source.episode_ids).max()))
    return min(longest, LONGEST_DEFAULT)


@dataclass(frozen=True)
class Episodes:
    """E runs of the target's rows, each of at most `horizon` steps."""

    horizon: int
    first: np.ndarray
    """`[E]`: the row at which each starts."""
    lengths: np.ndarray
    missing: np.ndarray
    """`[E]`: the steps that the recording left out, which is 0 for a whole episode."""

    @classmethod
    def of(cls, target: Transitions, horizon: int, among: np.ndarray | None = None) -> "Episodes":
        """`among` `[N]` marks the rows of one of several controllers."""
        changes = among is not None and np.diff(among, prepend=False)
        first = np.flatnonzero(target.starts_episode | changes)
        lengths = np.diff(first, append=len(target))
        if among is not None:
            first, lengths = first[among[first]], lengths[among[first]]
        if len(first) < FEW or among is not None:
            # A plant that runs without a stop: every stretch of its log is an episode.
            pieces = [np.arange(0, length, horizon) for length in lengths]
            lengths = np.concatenate([n - p for n, p in zip(lengths, pieces, strict=True)])
            first = np.concatenate([row + p for row, p in zip(first, pieces, strict=True)])
        lengths = lengths.clip(max=horizon)
        missing = (horizon - lengths) * ~target.terminated[first + lengths - 1]
        found, whole = cls(horizon, first, lengths, missing), missing == 0
        # Beside episodes that failed, those that were cut short are the survivors.
        if target.tripped.any():
            return found
        return found.take(whole) if lengths[whole].sum() >= MOSTLY * lengths.sum() else found

    def __len__(self) -> int:
        return len(self.first)

    def take(self, which: np.ndarray) -> "Episodes":
        return Episodes(self.horizon, self.first[which], self.lengths[which], self.missing[which])

    def by_step(self, values: np.ndarray) -> np.ndarray:
        """`values` `[N]` of the target's rows as `[horizon, E]`, with 0 after an episode's end."""
        steps = np.arange(self.horizon)[:, None]
        rows = (self.first + steps).clip(max=len(values) - 1)
        return np.where(steps < self.lengths, values[rows], 0).astype(np.float64)

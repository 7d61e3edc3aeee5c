"""Cuts and folds that keep neighbouring steps together, since they are nearly duplicates."""

import math

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError

MIN_ROWS_PER_FOLD = 10
LONGEST_STRETCH = 25


def sample_rows(groups: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """`size` rows in order: whole groups drawn at random, and the start of one more."""
    rank = rng.permutation(int(groups.max()) + 1)
    return np.sort(np.argsort(rank[groups], kind="stable")[:size])


def cut(data: Transitions, size: int, seed: int) -> Transitions:
    if size > len(data):
        raise InputError(
            f"{data.name} has {len(data):,} transitions, so it cannot be cut to {size:,}. "
            "Ask for fewer."
        )
    rng, taken = np.random.default_rng(seed), np.zeros(len(data), bool)
    made_by = np.zeros(len(data)) if data.controllers is None else data.controllers
    # Each controller gets an equal part, or a short trial would be lost among years of logs.
    own = sorted((np.flatnonzero(made_by == name) for name in np.unique(made_by)), key=len)
    for k, rows in enumerate(own):
        part = (size - taken.sum()) // (len(own) - k)
        taken[rows[sample_rows(data.episode_ids[rows], part, rng)]] = True
    return data.take(np.flatnonzero(taken))


def at_most(data: Transitions, size: int, seed: int) -> Transitions:
    return cut(data, size, seed) if len(data) > size else data


def resample(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows of a bootstrap draw of whole groups, each of which is one run of rows."""
    ids = np.cumsum(np.diff(groups, prepend=groups[0]) != 0)
    count = ids.max() + 1
    times = np.bincount(rng.integers(count, size=count), minlength=count)
    return np.repeat(np.arange(len(ids)), times[ids])


def blocks(data: Transitions, longest: int) -> np.ndarray:
    """Each row's block: its episode, split evenly when it has more than `longest` rows."""
    episode = data.episode_ids
    lengths = np.bincount(episode)
    pieces = -(-lengths // longest)
    position = np.arange(len(data)) - (np.cumsum(lengths) - lengths)[episode]
    return (np.cumsum(pieces) - pieces)[episode] + position * pieces[episode] // lengths[episode]


def half(data: Transitions, which: int | None) -> np.ndarray:
    """`[N]`: every other stretch of rows, so that both halves cover all that the plant did."""
    stretch = np.arange(len(data)) // np.clip(len(data) // 20, 1, LONGEST_STRETCH)
    # In Thue and Morse's order, which does not fall into step with episodes of any one length.
    return (np.bitwise_count(stretch) % 2 == which) | (which is None)


def check_can_hold_out(data: Transitions, folds: int) -> None:
    check_enough_rows(data.name, len(data), folds)


def check_enough_rows(name: str, rows: int, folds: int) -> None:
    if rows < (needed := MIN_ROWS_PER_FOLD * folds):
        raise InputError(
            f"{name} has {rows} transitions, too few to hold any out: {folds} folds need "
            f"{needed}. Collect more, or train with a fixed --lam."
        )


def split(data: Transitions, folds: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group and fold.

    A group is an episode. One that would fill more than a fold is split into contiguous blocks.
    """
    check_can_hold_out(data, folds)
    groups = data.episode_ids
    if np.bincount(groups).max() > math.ceil(len(data) / folds):
        groups = blocks(data, len(data) // (2 * folds))
    sizes = np.bincount(groups)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    fold_of_group = np.empty(len(sizes), dtype=np.int64)
    filled = [0] * folds
    # Placing large groups first keeps the folds near one size.
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold = filled.index(min(filled))
        fold_of_group[group] = fold
        filled[fold] += sizes[group]
    return groups, fold_of_group[groups]

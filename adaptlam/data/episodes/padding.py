"""Rows that only fill an array up to its size."""

import numpy as np

from adaptlam.data.episodes.log import OBSERVED, Log, starts_of
from adaptlam.data.episodes.motion import same

REASON = "padding"


def drop_masked(log: Log) -> None:
    """Drops the rows that a mask rules out, and gives a mask that does not its other meaning."""
    if "mask" in log:
        masked = log["mask"] == 0
        if masked.any() and _empty(log)[masked].all():
            log.reassign("mask", "valid")
        elif log.key("mask") == "masks" and "not_done" not in log:
            # JAX code bases multiply the next value by 'masks'.
            log.reassign("mask", "not_done")
        else:
            log.give_up("mask")
    unused = ~log.flag("valid") if "valid" in log else np.zeros(len(log), bool)
    if "valid" in log:
        log.rules.append(f"Rows that '{log.title('valid')}' rules out are padding.")
    if log.preallocated:
        unused |= log.blank("rewards") & log.blank("actions") & log.blank("observations")
    if unused.any():
        # Nothing follows the row that comes before them in its own episode.
        rows = np.argsort(log.groups(), kind="stable")
        cut = log.flag("cut")
        cut[rows[:-1]] |= unused[rows[1:]]
        log["cut"] = cut
        log.drop(unused, REASON)


def drop_zeros(log: Log) -> None:
    """Drops episodes that are zeros throughout, as a buffer's unused part is."""
    seen = log["observations"]
    if seen.ndim == 1 and not log.preallocated:
        return
    # Padding may repeat the end flag, but a lone flagged row of zeros may be a step.
    may_be_flagged = log.preallocated and seen.ndim > 1
    repeats = np.append(False, log["flagged"][:-1]) & may_be_flagged
    if not (empty := _empty(log) & (repeats | ~log["flagged"])).any():
        return
    ends = log["flagged"] | log["boundary"]
    if "next_observations" in log:
        ends[:-1] |= ~same(log["next_observations"][:-1], seen[1:])
    episode = np.cumsum(starts_of(ends)) - 1
    unused = (np.bincount(episode, ~empty) == 0)[episode]
    if log.preallocated and "next_observations" not in log and seen.ndim > 1:
        # The recording may have stopped in the middle of an episode.
        filled = np.cumsum(~empty)
        unused = empty & (filled == filled[np.flatnonzero(ends)][episode])
    if (1 if log.preallocated else 2) <= unused.sum() < len(log):
        log.warnings.append(
            f"{unused.sum():,} rows hold only zeros and belong to no episode, first "
            f"{log.where(unused.argmax())}. They were dropped as padding."
        )
        log.drop(unused, REASON)
    elif empty[-5:].all() and not empty.all():
        first = np.flatnonzero(~empty)[-1] + 1
        log.warnings.append(
            f"The rows from {log.where(first)} on hold only zeros, and were read as steps. If they "
            "are padding, remove them, or mark the real rows and pass --columns valid=NAME."
        )


def _empty(log: Log) -> np.ndarray:
    empty = log.zero("rewards")
    # Only the rows still in question are copied, since observations may be images.
    for role in (role for role in ("actions", *OBSERVED) if role in log):
        values = log[role][empty].reshape(empty.sum(), log[role][0].size)
        empty[empty] = ((values == 0) | (values != values)).all(axis=1)
    return empty

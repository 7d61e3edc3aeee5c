"""What a vector environment's automatic reset leaves in a log.

Gymnasium's reports the reset as one more step, from the final observation to the next episode's
first, with no reward. Older ones and Stable-Baselines3's report that first observation in place of
the final one.
"""

import numpy as np

from adaptlam.data.episodes.log import Log
from adaptlam.data.episodes.motion import Motion, same

REASON = "an autoreset step, which only leads to the next episode's first observation"
# Zero rewards on all suspect rows are evidence when chance would give them less often than this.
CHANCE = 0.01


def find(log: Log) -> np.ndarray:
    """The rows `[N]` that only reset. With no next observations, they give the final one."""
    found = _from_next_observations(log) if "next_observations" in log else _from_jumps(log)
    if found.any():
        log["reset"] = found
        log.warnings.append(
            f"{found.sum():,} rows that follow an end are a vector environment's autoreset steps, "
            f"first {log.where(found.argmax())}, and were dropped. To choose such rows yourself, "
            "mark them in a column and pass --columns final=NAME."
        )
    return found


def _from_next_observations(log: Log) -> np.ndarray:
    seen, following, ends = log["observations"], log["next_observations"], log["ends"]
    found = np.zeros(len(log), bool)
    last = np.flatnonzero(log["flagged"] & ~log.flag("unknown"))
    first = np.flatnonzero(ends[:-1] & ~log["flagged"][1:]) + 1
    if not len(last) or not len(first):
        return found
    # The reset step may carry either episode's id, so it need not come next in this order.
    finals, openings = _as_items(following[last]), _as_items(seen[first])
    rows, continued = first[np.isin(openings, finals)], last[np.isin(finals, openings)]
    if not len(rows) or 2 * len(continued) < min(len(last), len(first)):
        return found
    motion, unpaid = Motion(seen, ends), log.zero("rewards")
    if motion.leap(seen[continued], following[continued]):
        _forget_next_observations(log, continued)
    elif unpaid[rows].all():
        found[rows] = True
        chance = ((unpaid[~found].sum() + 0.5) / ((~found).sum() + 1)) ** len(rows)
        if chance > CHANCE and not motion.leap(seen[rows], following[rows]):
            found[:] = False
            _warn_if_terminal_goes_on(log, continued, rows[0])
    else:
        _warn_if_terminal_goes_on(log, continued, rows[0])
    return found


def _as_items(observations: np.ndarray) -> np.ndarray:
    """Each observation as one comparable value."""
    table = np.ascontiguousarray(observations.reshape(len(observations), -1))
    return table.view(f"V{table[0].nbytes}").ravel()


def _forget_next_observations(log: Log, rows: np.ndarray) -> None:
    rows = rows[~log["terminated"][rows] & (rows < len(log) - 1)]
    rows = rows[same(log["next_observations"][rows], log["observations"][rows + 1])]
    if len(rows):
        log["unknown"] = log.flag("unknown") | np.isin(np.arange(len(log)), rows)
        log.warnings.append(
            f"At {len(rows):,} time-outs the next observation is the first of the next episode, as "
            f"after an autoreset, first in {log.where(rows[0])}. Those steps were dropped; log "
            "the final observation there to keep them."
        )


def _warn_if_terminal_goes_on(log: Log, continued: np.ndarray, row: int) -> None:
    """A recording that is cut into windows goes on after a time-out, but not after a terminal."""
    terminal = log["terminated"][continued]
    suspect = log.zero("rewards")[row] or not terminal.all()
    if terminal.sum() >= max(2, log["terminated"].sum() / 2) and suspect:
        log.warnings.append(
            f"Episodes start from the next observation of the step that ended the one before, as "
            f"in {log.where(row)}. An autoreset leaves that: if those rows only reset, mark them "
            "in a column and pass --columns final=NAME; if not, log the true final observations."
        )


def _from_jumps(log: Log) -> np.ndarray:
    seen, found = log["observations"], np.zeros(len(log), bool)
    same_system = np.diff(log["env"]) == 0 if "env" in log else True
    found[1:] = log["flagged"][:-1] & ~log["flagged"][1:] & same_system
    rows = np.flatnonzero(found[:-1])
    if len(rows) >= 2 and log.zero("rewards")[found].all():
        motion = Motion(seen, log["ends"] | found)
        if motion.leap(seen[rows], seen[rows + 1]) and not motion.leap(seen[rows - 1], seen[rows]):
            log["ends"] = (log["ends"] & ~np.roll(found, -1)) | found
            return found
        if len(rows) > 2 and log.zero("rewards")[~found].mean() < CHANCE:
            log.warnings.append(
                f"The reward is 0 on every row that follows an end, first {log.where(rows[0])}, "
                "and rarely elsewhere. If those are autoreset steps, mark them in a column and "
                "pass --columns final=NAME."
            )
    return np.zeros_like(found)

"""Putting rows in episode order, and finding the ends that ids and steps show."""

import numpy as np

from adaptlam.data.episodes import clock, motion, steps
from adaptlam.data.episodes.log import Log, combined, counted
from adaptlam.errors import InputError

_NAME_THE_ENVIRONMENT = "name the column that tells them apart with --columns env=NAME"


def arrange(log: Log) -> None:
    """Sorts the log, and sets 'boundary', 'gap' and 'position'."""
    steps.settle(log)
    env = log["env"] if "env" in log else np.zeros(len(log), np.int64)
    order = _Order(log, env, "episode" in log, "step" in log)
    log["position"] = _plain_positions(log, order)
    log["run"] = order.runs
    order.check()
    log.take(order.rows)
    _mark_boundaries(log)


def restore_file_order(log: Log) -> None:
    """Episodes that lay whole in the file keep its order, since fingerprints depend on it."""
    rows = np.argsort(log["position"], kind="stable")
    if (np.diff(rows, append=-1)[~log["ends"][rows]] == 1).all():
        log.take(rows)


def _plain_positions(log: Log, order: "_Order") -> np.ndarray:
    """Each row's place if only episode ids and step numbers with certain names are followed."""
    certain = log.roles.places.keys() - log.roles.tentative
    by_id, by_step = "episode" in certain, "step" in certain and not steps.is_dated(log["step"])
    if "env" in log or (by_id, by_step) != ("episode" in log, "step" in log):
        order = _Order(log, np.zeros(len(log), np.int64), by_id, by_step)
    positions = np.empty(len(log), np.int64)
    positions[order.rows] = np.arange(len(log))
    return positions


class _Order:
    """The `rows` of a log in episode order, and for each row of the file a label of its run.

    A run is a stretch of rows that follow each other, unless flags or steps say otherwise.
    """

    def __init__(self, log: Log, env: np.ndarray, by_id: bool, by_step: bool) -> None:
        self._log, self._env = log, env
        self._steps = steps.as_floats(log["step"]) if by_step else None
        self._dated = by_step and steps.is_dated(log["step"])
        self._rules: list[str] = []
        self._warnings: list[str] = []
        self._fault = ""
        self.runs = (
            (combined(env, log["episode"]) if env.any() else log["episode"]) if by_id else env
        )
        self.rows = np.arange(len(log))
        if self._steps is not None and steps.newest_first(log, self._steps, self.runs):
            self.rows = self.rows[::-1]
        self.rows = self.rows[np.argsort(env[self.rows], kind="stable")]
        if by_id:
            self._follow_ids()
        elif self._steps is not None:
            self._follow_steps(self._steps)

    def check(self) -> None:
        if self._fault:
            raise InputError(self._fault)
        self._log.rules += self._rules
        self._log.warnings += self._warnings

    def _sorted(self, *keys: np.ndarray) -> np.ndarray:
        return self.rows[np.lexsort([key[self.rows] for key in reversed(keys)])]

    def _ties(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (np.diff(self.runs[rows]) == 0) & (np.diff(values[rows]) == 0)

    def _follow_steps(self, values: np.ndarray) -> None:
        """With no episode ids, only steps that never repeat can order the rows."""
        log, rows = self._log, self.rows
        inside = (np.diff(self.runs[rows]) == 0) & ~log["flagged"][rows[:-1]]
        restarts = values[rows[1:]] == values.min()
        moves = np.diff(values[rows])
        falls = inside & (moves < 0) if self._dated else inside & (moves <= 0) & ~restarts
        if np.count_nonzero(falls) <= (0 if self._dated else inside.sum() / 4):
            return
        by_step = self._sorted(self._env, values)
        if not self._ties(by_step, values).any():
            self.rows = by_step
        elif falls.sum() > inside.sum() / 4 and "next_observations" not in log:
            self._fault = (
                f"'{log.title('step')}' does not rise from row to row, as after "
                f"{log.where(rows[falls.argmax()])}, and its values repeat. If episodes or "
                f"environments are mixed, {_NAME_THE_ENVIRONMENT} or episode=NAME."
            )

    def _follow_ids(self) -> None:
        log, values = self._log, self._steps
        if values is None:
            if np.count_nonzero(np.diff(self.runs[self.rows])) > len(log) / 2:
                self.rows = self._sorted(self.runs)
            else:
                self._join_fragments()
            return
        by_step = self._sorted(self.runs, values)
        if self._dated:
            labels = np.unique(self.runs, return_inverse=True)[1]
            earliest = np.full(labels.max() + 1, np.inf)
            np.minimum.at(earliest, labels, values)
            by_step = self._sorted(self._env, earliest[labels], self.runs, values)
        ties = self._ties(by_step, values)
        twice = self._ties(self.rows, values)
        falls = (np.diff(self.runs[self.rows]) == 0) & (np.diff(values[self.rows]) < 0)
        # A clock that is coarser than the steps repeats, and the file's order settles those ties.
        if not ties.any() or (self._dated and ties.sum() == twice.sum() and not falls.any()):
            self.rows = by_step
            return
        if twice.any() and not self._dated and "step" not in log.roles.tentative:
            self._fault = (
                f"The episode and step of {log.where(self.rows[twice.argmax() + 1])} repeat those "
                f"before. Remove one of the two. If environments share their episode ids, "
                f"{_NAME_THE_ENVIRONMENT}."
            )
        # Logs that were joined use their ids again.
        self._join_fragments()

    def _join_fragments(self) -> None:
        """An id that comes again later either continues its episode or starts another."""
        log, rows = self._log, self.rows
        starts = np.append(True, np.diff(self.runs[rows]) != 0)
        first, last = rows[starts], rows[np.roll(starts, -1)]
        by_id = np.argsort(self.runs[first], kind="stable")
        again = np.diff(self.runs[first[by_id]]) == 0
        if not again.any():
            return
        before, after = last[by_id[:-1]], first[by_id[1:]]
        unflagged = again & ~log["flagged"][before]
        if "next_observations" in log:
            joined = unflagged & motion.same(
                log["next_observations"][before], log["observations"][after]
            )
        elif self._steps is not None and not self._dated:
            joined = unflagged & (self._steps[after] > self._steps[before])
        else:
            # Fragments have an end flag on the last of each id and on no other.
            closed = again & ~np.append(again[1:], False) & log["flagged"][last[by_id[1:]]]
            joined = unflagged & ((unflagged == again).all() and closed.sum() >= 2)
            if unflagged.any() and not joined.any():
                self._warnings.append(
                    f"An id in '{log.title('episode')}' comes again after other rows, first in "
                    f"{log.where(after[unflagged.argmax()])}, and was read as a new episode. If it "
                    f"goes on, pass --columns 'env={log.title('episode')}'."
                )
        # Each episode takes the place of its first fragment.
        heads = np.append(True, ~joined)
        episode = np.empty(len(first), np.int64)
        episode[by_id] = by_id[heads][np.cumsum(heads) - 1]
        self.runs = np.empty_like(rows)
        self.runs[rows] = episode[np.cumsum(starts) - 1]
        self.rows = self._sorted(self.runs)
        if joined.any():
            self._rules.append(f"{joined.sum():,} fragments continue an earlier one of their id.")


def _mark_boundaries(log: Log) -> None:
    inside = np.diff(log["run"]) == 0
    if "env" in log.roles.places:
        log.rules.append(f"A row is followed by the next with the same '{log.title('env')}'.")
    if "episode" in log.roles.places:
        log.rules.append(f"An episode ends where '{log.title('episode')}' changes.")
    if "first" in log:
        inside &= ~log.flag("first")[1:]
        log.rules.append(f"An episode starts where '{log.title('first')}' marks a first row.")
    inside &= ~log.flag("cut")[:-1]
    if "step" in log:
        inside &= _rises(log, inside)
        log.rules.append(
            f"Rows follow '{log.title('step')}', and an episode ends where it goes back or skips."
        )
    clock.read(log, inside & ~log["flagged"][:-1])
    gaps = clock.gaps(log, inside)
    if (missing := gaps & ~log["flagged"][:-1]).any():
        log.warnings.append(
            f"Steps are missing in {counted(missing, 'place')}, first after "
            f"{log.where(missing.argmax())}; each was read as a time-out. If the rows do follow "
            f"each other, pass --max-gap, or --columns 'ignore={log.title('step')}'."
        )
    log["gap"], log["boundary"] = np.append(gaps, False), np.append(~inside | gaps, True)


def _rises(log: Log, inside: np.ndarray) -> np.ndarray:
    moves = np.diff(steps.as_floats(log["step"]))
    if not steps.is_dated(log["step"]) and "step" not in log.roles.tentative:
        return moves > 0
    if (ties := inside & (moves == 0) & ~log["flagged"][:-1]).any():
        log.warnings.append(
            f"{ties.sum():,} rows have the '{log.title('step')}' of the row before, first "
            f"{log.where(ties.argmax() + 1)}, and were taken in the file's order. If they come "
            f"from parallel environments, {_NAME_THE_ENVIRONMENT}."
        )
    return moves >= 0

"""A column of step counts or times: whether to order the rows by it."""

import numpy as np

from adaptlam.data.episodes.log import Log
from adaptlam.errors import InputError

# A gap is longer than the usual interval by half of it, or by this many times the jitter.
JITTER_FACTOR = 20


def is_dated(values: np.ndarray) -> bool:
    return values.dtype.kind in "mM"


def as_floats(values: np.ndarray) -> np.ndarray:
    """Steps `[N]` counted from the earliest, so that nanoseconds since 1970 keep their digits."""
    if values.dtype.kind in "fb":
        return values.astype(np.float64)
    moved = values - np.fmin.reduce(values)
    return moved / np.timedelta64(1, "s") if is_dated(values) else moved.astype(np.float64)


def moves_within(log: Log, steps: np.ndarray, group: np.ndarray) -> np.ndarray:
    """How the step changes to the next row of the same group in the file, where no flag is set."""
    rows = np.argsort(group, kind="stable")
    inside = (np.diff(group[rows]) == 0) & ~log["flagged"][rows[:-1]] & ~log.flag("first")[rows[1:]]
    moves = np.diff(steps[rows])[inside]
    return moves[moves == moves]


def newest_first(log: Log, steps: np.ndarray, group: np.ndarray) -> bool:
    """Whether steps fall from row to row, but for the leaps between episodes."""
    rows = np.argsort(group, kind="stable")
    moves = np.diff(steps[rows])[np.diff(group[rows]) == 0]
    inside = moves_within(log, steps, group)
    falls = -moves[moves < 0]
    steady = len(falls) > len(moves) / 2 and is_regular(falls, 0.01)
    return bool(steady or np.count_nonzero(inside < 0) > 0.75 * len(inside))


def is_regular(moves: np.ndarray, tolerance: float) -> bool:
    if not len(moves) or (moves == 0).any() or (usual := np.median(moves)) <= 0:
        return False
    return bool(np.mean(np.abs(moves - usual) <= tolerance * usual) >= 0.8)


def longest_interval(moves: np.ndarray) -> float:
    """The longest of these positive moves that is not a gap."""
    if not len(moves):
        return np.inf
    usual = np.quantile(moves, 0.5, method="lower")
    jitter = np.quantile(np.abs(moves - usual), 0.5, method="lower")
    return float(usual + max(usual / 2, JITTER_FACTOR * jitter))


def settle(log: Log) -> None:
    """Leaves 'step' filled in and fit to order the rows by, or removes it."""
    group = log.groups()
    for role in (role for role in ("step", "time") if role in log):
        blank = ~np.isfinite(as_floats(log[role]))
        # A row that only opens or closes an episode needs no step.
        if not (unexplained := blank & ~log.blank("actions")).any() and not blank.all():
            continue
        fault = f"'{log.title(role)}' has no value in {log.where(unexplained.argmax())}"
        if role not in log.roles.tentative and not blank.all():
            raise InputError(f"{fault}. Fill it in, or remove the row.")
        log.warnings.append(f"{fault}, so it was not used to order the rows or to find gaps.")
        log.give_up(role)
    if "step" in log:
        _check_is_a_step(log, group)
    if "time" in log and "step" not in log:
        _use_time(log, group)
    if "step" in log and log.blank("step").any():
        _fill_blanks(log, group)


def _check_is_a_step(log: Log, group: np.ndarray) -> None:
    """A column named T may as well be a temperature, and sorting by that would go unseen."""
    values, steps = log["step"], as_floats(log["step"])
    moves = moves_within(log, steps, group)
    if is_dated(values) or np.count_nonzero(moves <= 0) <= len(moves) / 4:
        return
    if "step" in log.roles.tentative:
        if not _can_be_sorted(log, steps, group, 0.01):
            log.give_up("step")
        return
    counts = np.nanmin(values) in (0, 1) and not np.nan_to_num(values % 1).any()
    named_well = "step" in log.roles.stated or log.key("step") != "t"
    if not (counts or named_well or _can_be_sorted(log, steps, group, 0.01)):
        raise InputError(
            f"'{log.title('step')}' was taken for the step or time, but it does not rise within "
            "episodes. If it is the time, pass --columns step=NAME. If not, give it another role."
        )


def _can_be_sorted(log: Log, steps: np.ndarray, group: np.ndarray, tolerance: float | None) -> bool:
    """Whether values that do not rise are spaced as steps are. Dates have no `tolerance`."""
    rows = np.argsort(group, kind="stable")
    same = np.diff(group[rows]) == 0
    moves, flagged = np.diff(steps[rows]), log["flagged"][rows]
    # An end flag lies on its episode's highest step, but on the lowest of a countdown.
    if np.count_nonzero(same & (moves < 0) & flagged[:-1]) < flagged.sum() / 4:
        return False
    in_order = np.diff(steps[np.lexsort((steps, group))])[same]
    if tolerance is None or is_regular(in_order[in_order == in_order], tolerance):
        return True
    return newest_first(log, steps, group) and is_regular(-moves[same & (moves < 0)], tolerance)


def _use_time(log: Log, group: np.ndarray) -> None:
    """A time that --columns did not name may be a wall clock, a duration or a countdown."""
    times, name, dated = as_floats(log["time"]), log.title("time"), is_dated(log["time"])
    moves, undo = moves_within(log, times, group), f"--columns 'ignore={name}' leaves it out."
    breaks = np.count_nonzero((moves < 0) | (moves > longest_interval(moves[moves > 0])))
    # Samples on a fixed grid come from a controller's own clock, not from a wall clock.
    ticks = is_regular(moves, 0.01) and not ("episode" in log and (moves < 0).any() and not dated)
    if np.count_nonzero(moves < 0) > len(moves) / 4:
        if _can_be_sorted(log, times, group, None if dated else 0.5):
            log.reassign("time", "step")
            log.warnings.append(f"The rows were put in the order of '{name}'. {undo}")
        else:
            log.give_up("time")
            log.warnings.append(
                f"'{name}' does not rise as a time does, so the rows were taken in the file's "
                f"order. --columns 'step={name}' sorts them, and {undo}"
            )
    elif log.settings.max_gap or log.settings.resample:
        log.reassign("time", "step")
    elif breaks and "next_observations" not in log:
        if ticks:
            return log.reassign("time", "step")
        log.warnings.append(
            f"'{name}' leaps or goes back in {breaks:,} places inside episodes, and the rows were "
            f"joined across them. --max-gap or --columns 'step={name}' ends episodes there; {undo}"
        )


def _fill_blanks(log: Log, group: np.ndarray) -> None:
    """A row with no action and no step goes after the row above it, or else before the next."""
    rows, values = np.argsort(group, kind="stable"), log["step"]
    steps, moves = as_floats(values), moves_within(log, as_floats(values), group)
    if np.count_nonzero(moves < 0) > len(moves) / 4:
        log.refuse_blanks("step")
    interval = np.median(np.abs(moves[moves != 0])) if moves.any() else 1.0
    side = -1 if np.isnan(steps[rows[0]]) else 1
    steps[rows] = np.where(
        np.isnan(steps[rows]), np.roll(steps[rows], side) + side * interval, steps[rows]
    )
    dated = is_dated(values)
    log["step"] = np.fmin.reduce(values) + steps * np.timedelta64(10**6, "us") if dated else steps
    log.refuse_blanks("step")

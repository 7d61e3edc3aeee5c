"""A column of step counts or times: whether to trust it, its blanks, and its gaps."""

import numpy as np

from adaptlam.data.episodes.log import Log, starts_of
from adaptlam.data.episodes.motion import same
from adaptlam.errors import InputError

# A gap is longer than the usual interval by half of it, or by this many times the jitter.
JITTER_FACTOR = 20
# With fewer intervals than this, an episode is taken to have the sampling rate of the rest.
MIN_INTERVALS = 5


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


def fall_between_restarts(steps: np.ndarray, group: np.ndarray, tolerance: float = 0.01) -> bool:
    """Whether steps fall regularly, apart from moves to and from the lowest of them.

    Short episodes, listed newest first, restart so often that the share of falls hides it.
    """
    rows = np.argsort(group, kind="stable")
    above = steps[rows] > np.fmin.reduce(steps)
    inside = (np.diff(group[rows]) == 0) & above[:-1] & above[1:]
    return is_regular(-np.diff(steps[rows])[inside], tolerance)


def settle(log: Log, group: np.ndarray) -> None:
    """Leaves 'step' filled in and fit to order the rows by, or removes it.

    `group` `[N]` labels the rows of one environment and episode id.
    """
    if "step" in log:
        _check_is_a_step(log, group)
    if "time" in log and "step" not in log:
        _use_time(log, group)
    log.give_up("time")
    if "step" in log and log.blank("step").any():
        _fill_blanks(log, group)


def _check_is_a_step(log: Log, group: np.ndarray) -> None:
    """A column named T may as well be a temperature, and sorting by that would go unseen."""
    values, tentative = log["step"], "step" in log.roles.tentative
    unexplained = log.blank("step") & ~log.blank("actions")
    if log.blank("step").all() or (tentative and unexplained.any()):
        return log.give_up("step")
    log.refuse_blanks("step", ~unexplained)
    if not np.isfinite(as_floats(values)[~log.blank("step")]).all():
        raise InputError(f"'{log.title('step')}' has an infinite value. Mend it.")
    if is_dated(values):
        return None
    steps, known = as_floats(values), values[values == values]
    moves = moves_within(log, steps, group)
    if np.count_nonzero(moves <= 0) <= len(moves) / 4:
        return None
    if tentative:
        newest_first = _can_be_sorted(steps, moves, group, 0.01)
        return (
            None
            if newest_first and _flags_allow_sorting(log, steps, group)
            else log.give_up("step")
        )
    counts = known.min() in (0, 1) and (known % 1 == 0).all()
    named_well = "step" in log.roles.stated or log.key("step") != "t"
    if counts or named_well or _is_evenly_spaced(steps, group, 0.01):
        return None
    raise InputError(
        f"'{log.title('step')}' was taken for the step or time, but it does not rise within "
        "episodes. If it is the time, pass --columns step=NAME. If not, give it another role."
    )


def _can_be_sorted(
    steps: np.ndarray, moves: np.ndarray, group: np.ndarray, tolerance: float
) -> bool:
    """Whether values that do not rise are spaced as steps are, newest first or shuffled."""
    return (
        is_regular(-moves, tolerance)
        or fall_between_restarts(steps, group, tolerance)
        or _is_evenly_spaced(steps, group, tolerance)
    )


def _flags_allow_sorting(log: Log, steps: np.ndarray, group: np.ndarray) -> bool:
    """An end flag lies on its episode's highest step, but on the lowest of a countdown."""
    rows = np.argsort(group, kind="stable")
    falls = (np.diff(group[rows]) == 0) & (np.diff(steps[rows]) < 0)
    flagged = log["flagged"][rows]
    return bool(np.count_nonzero(falls & flagged[:-1]) >= flagged.sum() / 4)


def _is_evenly_spaced(steps: np.ndarray, group: np.ndarray, tolerance: float) -> bool:
    """Whether, once sorted within groups, nearly all steps are one interval apart."""
    rows = np.lexsort((steps, group))
    moves = np.diff(steps[rows])[np.diff(group[rows]) == 0]
    return is_regular(moves[moves == moves], tolerance)


def is_regular(moves: np.ndarray, tolerance: float) -> bool:
    if not len(moves) or (moves == 0).any() or (usual := np.median(moves)) <= 0:
        return False
    return bool(np.mean(np.abs(moves - usual) <= tolerance * usual) >= 0.8)


def _use_time(log: Log, group: np.ndarray) -> None:
    """A time that --columns did not name may be a wall clock, a duration or a countdown."""
    times, name, dated = as_floats(log["time"]), log.title("time"), is_dated(log["time"])
    if (~np.isfinite(times) & ~log.blank("actions")).any():
        return
    if not len(moves := moves_within(log, times, group)):
        return
    undo = f"--columns 'ignore={name}' leaves the time out."
    if np.count_nonzero(moves < 0) > len(moves) / 4:
        spaced = dated or _can_be_sorted(times, moves, group, 0.5)
        if spaced and _flags_allow_sorting(log, times, group):
            log.reassign("time", "step")
            log.warnings.append(
                f"The rows were not in the order of '{name}', and were sorted. {undo}"
            )
        return
    breaks = np.count_nonzero((moves < 0) | (moves > _longest_interval(moves[moves > 0])))
    if not breaks or "next_observations" in log:
        return
    # Samples on a fixed grid come from a controller's own clock, not from a wall clock.
    if is_regular(moves, 0.01) and not ("episode" in log and (moves < 0).any() and not dated):
        log.reassign("time", "step")
        return
    log.warnings.append(
        f"'{name}' leaps or goes back in {breaks:,} places inside episodes, and the rows were "
        f"joined across them. --columns 'step={name}' ends an episode at each, and {undo}"
    )


def _fill_blanks(log: Log, group: np.ndarray) -> None:
    """A row with no action and no step goes after the row above it, or else before the next."""
    rows = np.argsort(group, kind="stable")
    steps, own = as_floats(log["step"])[rows], group[rows]
    moves = moves_within(log, as_floats(log["step"]), group)
    interval = np.median(np.abs(moves[moves != 0])) if moves.any() else 1.0
    first, blank = starts_of(np.append(np.diff(own) != 0, True)), np.isnan(steps)
    if np.count_nonzero(moves < 0) > len(moves) / 4:
        # The rows are out of order, so it can only be taken to close its episode.
        beside = np.fmax.reduceat(steps, np.flatnonzero(first))[np.cumsum(first) - 1] + interval
    elif blank[0]:
        beside = np.roll(steps, -1) - interval
    else:
        beside = np.roll(steps, 1) + interval
    filled = np.empty(len(log))
    filled[rows] = np.where(blank, beside, steps)
    if is_dated(log["step"]):
        filled = np.fmin.reduce(log["step"]) + filled * np.timedelta64(10**6, "us")
    log["step"] = filled
    log.refuse_blanks("step")


def _longest_interval(moves: np.ndarray) -> float:
    """The longest of these positive moves that is not a gap."""
    if not len(moves):
        return np.inf
    usual = np.quantile(moves, 0.5, method="lower")
    jitter = np.quantile(np.abs(moves - usual), 0.5, method="lower")
    return float(usual + max(usual / 2, JITTER_FACTOR * jitter))


def gaps(log: Log, inside: np.ndarray) -> np.ndarray:
    """Of the rows `[N - 1]` that are `inside` an episode, those after which steps are missing."""
    moves = np.diff(as_floats(log["step"]))
    rising = inside & (moves > 0)
    if not rising.any():
        return rising
    if log["step"].dtype.kind in "iu" and np.median(moves[rising]) == 1:
        return rising & (moves > 1)
    # Episodes may have been logged at different rates.
    episode, own = np.cumsum(~inside)[rising], moves[rising]
    _, first, inverse, sizes = np.unique(episode, True, True, True)
    medians = own[np.lexsort((own, episode))][first + (sizes - 1) // 2]
    overall = np.quantile(own, 0.5, method="lower")
    relative = own / np.where(sizes >= MIN_INTERVALS, medians, overall)[inverse]
    found = np.zeros_like(rising)
    found[rising] = relative > _longest_interval(relative)
    if "next_observations" in log:
        rows = np.flatnonzero(found)
        found[rows] = ~same(log["next_observations"][rows], log["observations"][rows + 1])
    return found

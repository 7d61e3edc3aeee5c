"""How much time a step takes, and where a log has gaps."""

import numpy as np

from adaptlam.data import resampling, units
from adaptlam.data.episodes import motion, steps
from adaptlam.data.episodes.log import Log

# With fewer intervals than this, an episode is taken to have the sampling rate of the rest.
MIN_INTERVALS = 5


def read(log: Log, inside: np.ndarray) -> None:
    """Sets 'seconds' and the period. Episodes go on from the rows `[N - 1]` that are `inside`."""
    roles = [role for role in ("step", "time") if role in log]
    role = next(
        (role for role in roles if _seconds_per_unit(log, role)), roles[-1] if roles else ""
    )
    if not role or not np.isfinite(times := steps.as_floats(log[role])).all():
        return
    moves, settings = np.diff(times)[inside], log.settings
    if not len(moves := moves[moves > 0]):
        return
    usual, unit = float(np.median(moves)), _seconds_per_unit(log, role)
    regular = steps.is_regular(moves, 0.25)
    counts = role == "step" and (usual == 1 or "step" in log.key(role))
    if not unit and settings.period:
        unit = settings.period / usual
    elif not unit and not counts and (settings.resample or settings.max_gap):
        unit = 1
        log.warnings.append(f"'{log.title(role)}' was read as seconds. If not, pass --period.")
    if not unit:
        log.interval = usual if regular and not counts else None
        return
    log["seconds"] = times * unit
    log.period = float(f"{usual * unit:.6g}") if regular else None
    if not regular and log.is_continuous and not settings.resample:
        log.warnings.append(
            f"'{log.title(role)}' is unevenly spaced, from {moves.min() * unit:.3g} s to "
            f"{moves.max() * unit:.3g} s, and each row was read as one step. --resample evens them."
        )
    if settings.period and log.period and resampling.same_period(log.period, settings.period):
        log.period = settings.period
    elif settings.period and log.period:
        log.rules.append(f"'{log.title(role)}' shows its own period, so --period was passed over.")


def _seconds_per_unit(log: Log, role: str) -> float | None:
    unit = units.unit_of(log.column_title(role, 0))
    unit = unit or {"time_s": "s", "time_ms": "ms"}.get(log.key(role), "")
    change = (1, 0) if steps.is_dated(log[role]) else unit and units.conversion(unit, "s")
    return change[0] if change else None


def gaps(log: Log, inside: np.ndarray) -> np.ndarray:
    """Of the rows `[N - 1]` that are `inside` an episode, those after which steps are missing."""
    if log.settings.max_gap and "seconds" in log:
        return inside & (np.diff(log["seconds"]) > 1.001 * log.settings.max_gap)
    if "step" not in log:
        return np.zeros_like(inside)
    moves = np.diff(steps.as_floats(log["step"]))
    if not (rising := inside & (moves > 0)).any():
        return rising
    found = rising & (moves > 1)
    if log["step"].dtype.kind not in "iu" or np.median(moves[rising]) != 1:
        # Episodes may have been logged at different rates.
        episode, own = np.cumsum(~inside)[rising], moves[rising]
        _, first, inverse, sizes = np.unique(episode, True, True, True)
        medians = own[np.lexsort((own, episode))][first + (sizes - 1) // 2]
        overall = np.quantile(own, 0.5, method="lower")
        relative = own / np.where(sizes >= MIN_INTERVALS, medians, overall)[inverse]
        found[rising] = relative > steps.longest_interval(relative)
        if "next_observations" in log:
            rows = np.flatnonzero(found)
            found[rows] = ~motion.same(
                log["next_observations"][rows], log["observations"][rows + 1]
            )
    if log.settings.resample and "seconds" in log:
        found &= np.diff(log["seconds"]) > 1.5 * log.settings.resample
    return found


def durations(log: Log) -> np.ndarray | None:
    """`[N]`: the seconds from each row to the next, or the usual number at an episode's end."""
    if "seconds" not in log:
        return None
    moves = np.append(np.diff(log["seconds"]), 0)
    known = ~log["ends"] & (moves >= 0)
    return np.where(known, moves, np.median(moves[known]) if known.any() else log.period or 0)

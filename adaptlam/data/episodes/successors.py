"""Giving each step its next observation, and checking that it is the following row's."""

import re

import numpy as np

from adaptlam.data import actuators, checks, observations, resampling
from adaptlam.data.episodes import clock, motion
from adaptlam.data.episodes.log import Log
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError

UNKNOWN = "the last step before a time-out, with nothing to say where it led"
# Dropped rows hold the reward if they have this share of it, and this many times their due.
NOTABLE_SHARE, NOTABLE_FACTOR = 0.05, 5
# More choices than any Atari game has are more likely the levels of an amount.
MAX_USUAL_CHOICES = 20


def pair(log: Log, suspicious: bool) -> Transitions:
    """The transitions of a log whose rows are steps in episode order.

    If `suspicious`, its observations are searched for signs of ends that nothing marks.
    """
    paired = "next_observations" in log
    lost = (log.flag("unknown") if paired else log["ends"]) & ~log["terminated"]
    if lost.all():
        raise InputError("No row is followed by another of its episode. Add 'next_observations'.")
    warn_of_lost_reward(log, lost, "the last rows of episodes that timed out")
    if paired:
        log.drop(lost, UNKNOWN)
        _check_next_observations(log)
    elif lost.any():
        log.dropped[UNKNOWN] = int(lost.sum())
    if suspicious and not log.is_continuous:
        _warn_of_jumps(log)
        _warn_of_successors_among_observations(log)
    seen, ends, actions = log["observations"], log["ends"], _actions(log)
    data = Transitions(
        *observations.share(seen, log.get("next_observations"), ends),
        actions=actions,
        rewards=log["rewards"].astype(np.float32),
        costs=log["costs"].astype(np.float32) if "costs" in log else None,
        controllers=log.get("controller"),
        terminated=log["terminated"],
        truncated=ends & ~log["terminated"],
        action_size=int(actions.max()) + 1 if actions.ndim == 1 else actions.shape[1],
        observation_names=log.names["observations"] if seen.ndim == 2 else (),
        action_names=log.names["actions"] if actions.ndim == 2 else (),
        observation_titles=log.titles("observations") if seen.ndim == 2 else (),
        action_titles=log.titles("actions"),
        period=log.period,
        has_rewards=log.has_rewards,
        warnings=tuple(log.all_warnings()),
        interpretation=log.interpretation(),
    )
    rows = np.arange(len(data)) if paired else np.flatnonzero(~lost)
    data = data if len(rows) == len(data) else data.take(rows)
    if log.settings.resample and (durations := clock.durations(log)) is not None:
        return resampling.resampled(data, log.settings.resample, durations[rows])
    return data


def _actions(log: Log) -> np.ndarray:
    """As int64 `[N]` or float32 `[N, A]`, with a warning where the kind was a guess."""
    table, kind = log["actions"].reshape(len(log), -1), log.settings.stated_kind
    single, floats, title = table.shape[1] == 1, table.dtype.kind == "f", log.title("actions")
    could_be_ids = single and checks.is_whole(table)
    if kind == "discrete" and not could_be_ids:
        raise InputError(
            f"'{title}' is not one column of whole numbers, so it cannot be discrete. "
            "Drop --action-kind discrete, or store one action id per row."
        )
    if kind is None:
        kind = "discrete" if could_be_ids and not (floats and table.min() < 0) else "continuous"
        if could_be_ids and (floats or table.max() >= MAX_USUAL_CHOICES):
            other = "continuous" if kind == "discrete" else "discrete"
            log.warnings.append(
                f"'{title}' is one column of whole numbers up to {table.max():g} and was read as "
                f"{kind}; --action-kind {other} overrides that."
            )
        elif not single and not floats:
            log.warnings.append(
                f"'{title}' has {table.shape[1]} integer columns and was read as continuous; "
                "for discrete actions, store one id per row."
            )
    if kind == "discrete":
        return checks.categories(title, table[:, 0], "pass --action-kind continuous")
    from_sb3 = log.preallocated and log.key("done") == "dones" and np.abs(table).max() <= 1
    if (from_sb3 or log.has_column("eps_id")) and set(log.settings.action_bounds.values()) != {
        (-1, 1)
    }:
        log.warnings.append(actuators.MAY_BE_SCALED)
    return table.astype(np.float32, copy=False)


def warn_of_lost_reward(log: Log, rows: np.ndarray, what: str) -> None:
    """If the rewards of the dropped `rows`, which are `what`, stand out from the rest."""
    rewards = log["rewards"].astype(np.float64)
    dropped, kept = (rewards[own & (rewards == rewards)] for own in (rows, ~rows))
    if not dropped.any() or not len(kept) or log.is_continuous:
        return
    # A constant reward on every step says nothing of the task.
    usual = np.median(kept)
    lost, left = np.abs(dropped - usual) * (dropped != 0), np.abs(kept - usual)
    if lost.sum() > NOTABLE_SHARE * left.sum() and lost.mean() > NOTABLE_FACTOR * left.mean():
        log.warnings.append(
            f"Rewards that sum to {dropped.sum():g} were dropped, and those kept sum to "
            f"{kept.sum():g}. They are on {what}. If the task pays there, log the observation that "
            "follows each reward, or flag those steps as terminal."
        )


def _check_next_observations(log: Log) -> None:
    """Ends an episode wherever the next observation is not the following row's."""
    seen, following = log["observations"], log["next_observations"]
    if (unknown := log.flag("unknown")).any():
        # Nothing is bootstrapped from a terminal step, so any observation will do.
        following = log["next_observations"] = following.copy()
        following[unknown] = seen[unknown]
    inside = ~log["ends"]
    resets = np.append(~motion.same(following[:-1], seen[1:]), False) & inside
    log["ends"] = log["ends"] | resets
    if resets.sum() > inside.sum() / 2 and resets.sum() > 1:
        log.warnings.append(_why_rows_do_not_continue(log, np.flatnonzero(resets)))
    elif resets.any():
        log.warnings.append(
            f"{resets.sum():,} resets have no end flag, first at {log.where(resets.argmax())}; "
            "they were read as time-outs."
        )
    if resets.any():
        log.rules.append("An episode ends where the next observation is not the following row's.")


def _why_rows_do_not_continue(log: Log, rows: np.ndarray) -> str:
    seen, following, rows = log["observations"], log["next_observations"], motion.sample(rows)
    if motion.same(following[rows], seen[rows]).mean() > 0.9:
        return (
            "The next observations repeat their own row's observation, not the following row's, "
            "so nothing would seem to change. Log a copy of each observation, or pass --columns "
            f"'ignore={log.title('next_observations')}'."
        )
    if "step" in log and "episode" in log:
        return (
            "Most next observations differ from the observation of the following step, as in "
            f"{log.where(rows.min())}, so each such row counts as an episode. Check that both have "
            "the same columns, order, units and digits, or leave the next observations out with "
            "--columns ignore=NAME."
        )
    return (
        "Most rows do not continue the row before, so the data looks shuffled and each row "
        "counts as an episode. Neighbouring steps can then fall on both sides of a held-out "
        "split, which lowers the predicted λ. Keep rows in order if you can, and name any "
        "column that tells parallel systems apart with --columns env=NAME."
    )


def _warn_of_jumps(log: Log) -> None:
    seen, ends = log["observations"], log["ends"]
    # A clock that wraps and a set-point that steps are no resets.
    if log.roles.described and seen.ndim == 2:
        seen = seen * ~np.isin(log.names["observations"], list(log.roles.described.values()))
    moves, paired = motion.Motion(seen, ends), "next_observations" in log.roles.places
    if "env" not in log and not paired and (count := moves.turns()) > 1:
        log.warnings.append(
            f"Each observation is much nearer to the one {count} rows later than to the next, so "
            f"{count} environments may be taking turns. If so, name the column that tells them "
            "apart with --columns env=NAME."
        )
    elif "episode" not in log and len(leaps := moves.jumps()):
        log.warnings.append(
            f"The observation jumps after {len(leaps):,} rows that have no end flag, first at "
            f"{log.where(leaps[0])}. If those are resets, flag the steps before them in "
            "'timeouts'. Name a clock or a set-point with --columns cyclic= or setpoints=."
        )
    elif (
        "next_observations" in log
        and not paired
        and not log.roles.described
        and moves.leap(seen[ends], log["next_observations"][ends])
    ):
        log.warnings.append(
            "The rows read as final observations lie far from the steps before them, as after "
            f"{log.where(ends.argmax())}. If they open the next episode instead, add an episode "
            "column."
        )


def _warn_of_successors_among_observations(log: Log) -> None:
    """A next observation under an unknown name would let the policy see the future."""
    seen, rows = log["observations"], np.flatnonzero(~log["ends"])[:64]
    if (
        "next_observations" in log.roles.places
        or len(log.roles.places["observations"]) < 2
        or seen.ndim != 2
        or len(rows) < 8
    ):
        return
    varied = [c for c in range(seen.shape[1]) if len(np.unique(seen[rows, c])) > len(rows) / 2]
    later = {seen[rows + 1, column].tobytes(): column for column in varied}
    twins = {c: later.get(seen[rows, c].tobytes(), c) for c in varied}
    twins = {ahead: own for ahead, own in twins.items() if ahead != own}
    # A controller's memory looks the same, but has only some columns, or says so in their names.
    if twins and {*twins, *twins.values()} == set(varied):
        ahead, own = (log.column_title("observations", c) for c in next(iter(twins.items())))
        if not re.search("(?i)lag|prev|last|past|delay", own):
            log.warnings.append(
                f"'{ahead}' always holds the following row's '{own}', and both were read as "
                "observations. If it is a next observation, say so with --columns "
                "next_observations=NAME."
            )

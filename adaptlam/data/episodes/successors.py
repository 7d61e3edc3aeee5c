"""Giving each step its next observation, and checking that it is the following row's."""

from dataclasses import replace

import numpy as np

from adaptlam.data import observations
from adaptlam.data.episodes import clock, motion
from adaptlam.data.episodes.log import Log
from adaptlam.data.outcomes import Outcomes, lost_reward
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind

UNKNOWN = "the last step before a time-out, with nothing to say where it led"
UNKNOWN_ROWS = "the last rows of episodes that timed out, which have no next observation"


def pair(log: Log, action_kind: ActionKind | None) -> Transitions:
    """The transitions of a log whose rows are steps in episode order."""
    paired = "next_observations" in log
    lost = (log.flag("unknown") if paired else log["ends"]) & ~log["terminated"]
    if lost.all():
        raise InputError("No row is followed by another of its episode. Add 'next_observations'.")
    warn_of_lost_reward(log, lost, UNKNOWN_ROWS)
    if paired:
        log.drop(lost, UNKNOWN)
        _check_next_observations(log)
    if not paired or "next_observations" not in log.roles.places:
        _warn_of_jumps(log)
        _warn_of_successors_among_observations(log)
    seen, ends = log["observations"], log["ends"]
    outcomes = Outcomes.checked(
        log["actions"],
        log["rewards"],
        log["terminated"],
        ends,
        action_kind,
        log.get("costs"),
    )
    following = log.get("next_observations")
    data = outcomes.with_frames(*observations.share(seen, following, ends))
    if not paired and lost.any():
        log.dropped[UNKNOWN] = int(lost.sum())
        data = data.take(np.flatnonzero(~lost))
    return replace(
        data,
        observation_names=log.names["observations"] if data.observation_kind == "vector" else (),
        action_names=log.names["actions"] if data.action_kind == "continuous" else (),
        observation_titles=log.titles("observations") if data.observation_kind == "vector" else (),
        action_titles=log.titles("actions"),
        period=clock.period(log),
        has_rewards=log.has_rewards,
        warnings=(*log.all_warnings(), *data.warnings),
        interpretation=log.interpretation(),
    )


def warn_of_lost_reward(log: Log, rows: np.ndarray, what: str) -> None:
    log.warnings += lost_reward(log["rewards"][rows], log["rewards"][~rows], what)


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
        "split, which lowers the predicted λ. Keep rows in order if you can."
    )


def _warn_of_jumps(log: Log) -> None:
    seen, ends = log["observations"], log["ends"]
    moves = motion.Motion(seen, ends)
    if "env" not in log and (count := moves.turns()) > 1:
        log.warnings.append(
            f"Each observation is much nearer to the one {count} rows later than to the next, so "
            f"{count} environments may be taking turns. If so, name the column that tells them "
            "apart with --columns env=NAME."
        )
    elif len(leaps := moves.jumps()):
        log.warnings.append(
            f"The observation jumps after {len(leaps):,} rows that have no end flag, first at "
            f"{log.where(leaps[0])}. If those are resets, flag them in 'timeouts' or add "
            "'next_observations'."
        )
    elif "next_observations" in log and moves.leap(seen[ends], log["next_observations"][ends]):
        log.warnings.append(
            "The rows read as final observations lie far from the steps before them, as after "
            f"{log.where(ends.argmax())}. If they open the next episode instead, add an episode "
            "column."
        )


def _warn_of_successors_among_observations(log: Log) -> None:
    """A next observation under an unknown name would let the policy see the future."""
    seen, rows = log["observations"], np.flatnonzero(~log["ends"])[:64]
    if len(log.roles.places["observations"]) < 2 or seen.ndim != 2 or len(rows) < 8:
        return
    varied = [c for c in range(seen.shape[1]) if len(np.unique(seen[rows, c])) > len(rows) / 2]
    later = {seen[rows + 1, column].tobytes(): column for column in varied}
    for column in varied:
        if (other := later.get(seen[rows, column].tobytes(), column)) != column:
            ahead, own = (log.column_title("observations", c) for c in (column, other))
            log.warnings.append(
                f"'{ahead}' always holds the following row's '{own}', and both were read as "
                "observations. If it is a next observation, say so with --columns "
                "next_observations=NAME."
            )
            return

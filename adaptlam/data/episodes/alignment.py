"""Making each row one step: an observation, the action taken there, and what that earned.

Logs also have rows that open or close an episode, and may hold an action or a reward on the row
of the observation that it led to.
"""

import numpy as np

from adaptlam.data.checks import is_whole
from adaptlam.data.episodes import lateness, resets
from adaptlam.data.episodes.flags import ENDING
from adaptlam.data.episodes.lateness import only_there
from adaptlam.data.episodes.log import BAD_READINGS, Log, starts_of
from adaptlam.data.episodes.successors import warn_of_lost_reward
from adaptlam.errors import InputError

FINAL = "an episode's final observation, which the step before leads to"


def align(log: Log) -> None:
    """Leaves only steps, with 'next_observations' where final rows gave them."""
    had_ids = _blank_out_minus_one(log)
    late, blank = log.roles.late, log.blank("actions")
    opening = _opening_rows(log, blank)
    final = _closing_rows(log, blank & ~opening) | log.flag("final")
    log["ends"] = log["ends"] | np.roll(opening, -1)
    if "next_observations" in log and not late:
        # The row after it holds the same observation.
        log.drop(opening, "an opening row, with an observation and no action")
        final, blank = final[~opening], blank[~opening]
    inferring = "final" not in log and "next_observations" not in log
    if inferring and "last" in log and not blank.any():
        final = _last_rows_if_final(log)
    _join_to_step_before(log, final, across_boundaries=blank)
    if "next_observations" not in log:
        lateness.find(log, opening, final)
    if late:
        final |= log["ends"]
    _refuse_blanks(log, final)
    if late:
        lateness.shift(log)
    elif "final" not in log and not final.any():
        final = resets.find(log)
    if final.any():
        _drop_final_rows(log, final)
    # Blanks made floats of any integers. One column stays in doubt, as it may hold amounts.
    if had_ids or (blank.any() and log["actions"][0].size > 1 and is_whole(log["actions"])):
        log["actions"] = log["actions"].astype(np.int64)


def _blank_out_minus_one(log: Log) -> bool:
    """An id of -1 on just the first rows of episodes, or just the last, stands for no action."""
    actions, ends = log["actions"], log["ends"]
    if actions.dtype.kind != "i" or actions.size != len(log) or actions.min() != -1:
        return False
    missing = actions.reshape(-1) == -1
    at_edges = np.array_equal(missing, ends) or np.array_equal(missing, starts_of(ends))
    if found := bool(
        at_edges and 1 < missing.sum() < len(log) and log.zero("rewards")[missing].all()
    ):
        log["actions"] = np.where(missing, np.nan, actions.reshape(-1))
    return found


def _opening_rows(log: Log, blank: np.ndarray) -> np.ndarray:
    """Rows that hold only what `reset` returned. Most episodes must have one."""
    none, bare = np.zeros_like(blank), blank & log.zero("rewards")
    marked = log["boundary"] & ~log["gap"]
    starts = starts_of(marked if marked[:-1].any() else log["ends"])
    if "actions" in log.roles.late:
        return blank & (starts | ~marked[:-1].any())
    # Without rewards, one missing action is no sign of a layout.
    if not log.has_rewards and (starts.sum() < 2 or log.is_continuous):
        return none
    # A closing row may also follow an end flag or carry the next id, but it never comes first.
    if bare[starts].mean() <= 0.5 or not (bare[0] or (marked[:-1].any() and not blank[-1])):
        return none
    return bare & starts_of(log["ends"]) if marked[:-1].any() else bare


def _closing_rows(log: Log, blank: np.ndarray) -> np.ndarray:
    """Rows with a final observation and no action. Any other row with no action is refused."""
    if not blank.any():
        return blank
    ends, starts = log["ends"], starts_of(log["ends"])
    unlabelled = not log["boundary"][:-1].any() and blank[-1] and not log.is_continuous
    stray = ~(ends | np.roll(log["flagged"], 1) | unlabelled)
    stray |= np.append(True, blank[:-1]) | ("actions" in log.roles.late)
    few = 2 * blank.sum() < np.count_nonzero(ends & ~np.roll(blank, -1))
    # Rewards on closing rows are late ones, if all episodes have such a row and open with none.
    may_be_late = blank[ends & ~np.roll(blank, -1)][:-1].all() and blank.sum() > 1
    if "rewards" not in log.roles.late and not (
        (may_be_late and log.zero("rewards")[starts & ~blank].all()) or log.blank("rewards")[0]
    ):
        stray |= ~log.zero("rewards")
    if (stray := stray & blank).any():
        if not log.is_table:
            log.refuse_blanks("actions", ~stray)
        raise InputError(
            f"'{log.title('actions')}' has no action in {log.where(stray.argmax())}. Only a row "
            f"that opens or closes an episode, with no reward, may lack one. {BAD_READINGS} If "
            "each row holds the action that led to it, pass --columns previous_actions=NAME."
        )
    if few:
        log.warnings.append(
            f"A few episodes end with a row that has no action, first {log.where(blank.argmax())}. "
            "It was read as the final observation; if its action is missing, fill it in."
        )
    return blank


def _last_rows_if_final(log: Log) -> np.ndarray:
    """RLDS gives the final observation a row of its own, whose action and reward mean nothing."""
    last, actions, name = log.flag("last"), log["actions"], log.title("last")
    if not last.any() or last.all():
        return np.zeros_like(last)
    unpaid, repeated = log.zero("rewards")[last].all(), np.roll(actions, 1, axis=0) == actions
    idle = only_there(log.zero("actions"), last) or (actions[last] == -1).all()
    idle = idle or only_there(repeated.reshape(len(log), -1).all(axis=1), last)
    if idle or (unpaid and "first" in log):
        if not idle and not log.zero("actions")[last].all():
            log.warnings.append(
                f"The rows where '{name}' is set were read as RLDS defines them, as final "
                f"observations. If they are steps, pass --columns 'done={name}'."
            )
        log.layout += ", as RLDS steps"
        return last
    paid_late = only_there(log.zero("rewards"), starts_of(log["ends"]))
    if ("first" in log and not paid_late) or only_there(log.zero("rewards"), last):
        log.warnings.append(
            f"The rows where '{name}' is set were read as steps. If they only hold final "
            f"observations, as in RLDS, pass --columns 'final={name}'."
        )
    return np.zeros_like(last)


def _join_to_step_before(log: Log, final: np.ndarray, across_boundaries: np.ndarray) -> None:
    """The end flag may be on the last step, on its final row, or on both."""
    parted = log["gap"] | (log["boundary"] & ~np.roll(across_boundaries, -1)) | final
    before = np.append(final[1:], False) & ~parted
    log["ends"] = (log["ends"] & ~before) | final


def _refuse_blanks(log: Log, final: np.ndarray) -> None:
    late, starts = log.roles.late, starts_of(log["ends"])
    hint = ""
    if log.blank("rewards")[0] and "rewards" not in late:
        hint = " If each row holds the reward that led to it, pass --columns previous_rewards=NAME."
    for role in ("actions", "rewards", "costs"):
        is_late = ("rewards" if role == "costs" else role) in late
        log.refuse_blanks(role, starts if is_late else final, hint)
    for role in (*ENDING, "not_done"):
        log.refuse_blanks(role, final | (starts & bool(late)))
    if "next_observations" in log:
        log.refuse_blanks("next_observations", log["ends"] | final)
        log["unknown"] = log.flag("unknown") | log.blank("next_observations")


def _drop_final_rows(log: Log, final: np.ndarray) -> None:
    before = np.append(final[1:], False) & ~log["ends"]
    if "not_done" in log and "terminals" not in log and not log.roles.late:
        # RLDS leaves the discount of a final row undefined.
        log["terminated"] = log["terminated"] & ~(final & log.flag("last"))
    log["terminated"] = log["terminated"] | (before & np.roll(log["terminated"], -1))
    if "next_observations" not in log:
        log["unknown"] = log["ends"] & ~final
        log["next_observations"] = log["observations"][np.arange(len(log)) + ~log["ends"]]
    warn_of_lost_reward(log, final, "the rows read as final observations")
    log.drop(final, resets.REASON if "reset" in log else FINAL)

"""Making each row one step: an observation, the action taken there, and what that earned.

Logs also have rows that open or close an episode, and may hold an action or a reward on the row
of the observation that it led to.
"""

import numpy as np

from adaptlam.data.episodes import resets
from adaptlam.data.episodes.flags import ENDING
from adaptlam.data.episodes.log import Log, starts_of
from adaptlam.data.episodes.successors import warn_of_lost_reward
from adaptlam.errors import InputError

FINAL = "an episode's final observation, which the step before leads to"
# Zeros on certain rows are placeholders only if no more than this share of the others has them.
RARE = 0.1


def align(log: Log) -> None:
    """Leaves only steps, with 'next_observations' where final rows gave them."""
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
        _find_late_columns(log, opening, final)
    if late:
        final |= log["ends"]
    _refuse_blanks(log, final)
    if late:
        _shift(log)
    elif "final" not in log and not final.any():
        final = resets.find(log)
    if final.any():
        _drop_final_rows(log, final)


def _opening_rows(log: Log, blank: np.ndarray) -> np.ndarray:
    """Rows that hold only what `reset` returned. Most episodes must have one."""
    none, bare = np.zeros_like(blank), blank & log.zero("rewards")
    marked = log["boundary"] & ~log["gap"]
    starts = starts_of(marked if marked[:-1].any() else log["ends"])
    if "actions" in log.roles.late:
        return blank & (starts | ~marked[:-1].any())
    # A closing row also follows an end flag, but no log begins with one.
    if bare[starts].mean() <= 0.5 or not (marked[:-1].any() or bare[0]):
        return none
    return bare & starts_of(log["ends"]) if marked[:-1].any() else bare


def _closing_rows(log: Log, blank: np.ndarray) -> np.ndarray:
    """Rows with a final observation and no action. Any other row with no action is refused."""
    if not blank.any():
        return blank
    ends, starts = log["ends"], starts_of(log["ends"])
    unlabelled = not log["boundary"][:-1].any() and blank[-1]
    stray = ~(ends | np.roll(log["flagged"], 1) | unlabelled)
    stray |= np.append(True, blank[:-1]) | ("actions" in log.roles.late)
    if "rewards" not in log.roles.late and not log.zero("rewards")[starts & ~blank].all():
        stray |= ~log.zero("rewards")
    if (stray := stray & blank).any():
        if not log.is_table:
            log.refuse_blanks("actions", ~stray)
        raise InputError(
            f"'{log.title('actions')}' has no action in {log.where(stray.argmax())}. Only a row "
            "that opens or closes an episode, with no reward, may lack one: fill it in, or remove "
            "the row. If each row holds the action that led to it, pass --columns "
            "previous_actions=NAME."
        )
    if 2 * blank.sum() < np.count_nonzero(ends & ~np.roll(blank, -1)):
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
    idle = _only_there(log.zero("actions"), last) or (actions[last] == -1).all()
    idle = idle or _only_there(repeated.reshape(len(log), -1).all(axis=1), last)
    if idle or (unpaid and "first" in log):
        if not idle and not log.zero("actions")[last].all():
            log.warnings.append(
                f"The rows where '{name}' is set were read as RLDS defines them, as final "
                f"observations. If they are steps, pass --columns 'done={name}'."
            )
        log.layout += ", as RLDS steps"
        return last
    if "first" in log and not _only_there(log.zero("rewards"), starts_of(log["ends"])):
        log.warnings.append(
            f"The rows where '{name}' is set have rewards, so they were read as steps. If they "
            f"only hold final observations, as in RLDS, pass --columns 'final={name}'."
        )
    return np.zeros_like(last)


def _only_there(found: np.ndarray, rows: np.ndarray) -> bool:
    """Whether something is `found` on all of these rows, and rarely on others."""
    return bool(rows.any() and not rows.all() and found[rows].all() and found[~rows].mean() <= RARE)


def _join_to_step_before(log: Log, final: np.ndarray, across_boundaries: np.ndarray) -> None:
    """The end flag may be on the last step, on its final row, or on both."""
    parted = log["gap"] | (log["boundary"] & ~np.roll(across_boundaries, -1)) | final
    before = np.append(final[1:], False) & ~parted
    log["ends"] = (log["ends"] & ~before) | final


def _find_late_columns(log: Log, opening: np.ndarray, final: np.ndarray) -> None:
    """Adds to the late roles those that the first and last rows of the episodes show to be."""
    late, ends, before = log.roles.late, log["ends"], set(log.roles.late)
    starts = starts_of(ends) & ~starts_of(log["gap"]) & ~ends
    starts[0] = not ends[0]
    if not starts.any():
        return
    unpaid, idle = log.zero("rewards"), log.zero("actions")
    # Zeros may be real values, except in the layouts of dm_env, which writes them as placeholders.
    from_dm_env = ("first" in log and "last" in log) or (
        log.has_column("discount", "discounts") and "timeouts" not in log and "done" not in log
    )
    open_to_guess = not log.roles.stated & {"actions", "rewards", "final"}
    zero_rewards, zero_actions = _only_there(unpaid, starts), _only_there(idle, starts)
    if opening.any() and "actions" not in late:
        late |= {"actions", "rewards"}
    elif log.blank("rewards")[starts].mean() > 0.5 and (starts.sum() > 1 or final.any()):
        late.add("rewards")
    elif unpaid[starts].all() and not unpaid[final].all():
        late |= {"rewards"} | ({"actions"} if zero_actions else set())
    elif from_dm_env and open_to_guess and unpaid[starts].all() and not final.any():
        late |= {"actions", "rewards"} if zero_actions else set()
        late |= {"rewards"} if zero_rewards and "last" in log else set()
        late |= {"actions"} if late and idle[starts].all() and starts.sum() > 2 else set()
    if found := sorted(late - before):
        names = " and ".join(f"'{log.title(role)}'" for role in found)
        log.warnings.append(
            f"Episodes open with no value in {names}, so each row was read as holding what led to "
            "its observation, and those values were shifted back one row."
        )
    elif not late and not final.any():
        _warn_of_placeholders(log, starts)


def _warn_of_placeholders(log: Log, starts: np.ndarray) -> None:
    unpaid, idle, ends = log.zero("rewards"), log.zero("actions"), log["ends"]
    shifted = f"previous_rewards={log.title('rewards')}"
    both = _only_there(unpaid & idle, starts) and (starts.sum() > 2 or log["actions"][0].size > 1)
    if both or (_only_there(unpaid, starts) and starts.sum() > 2):
        shifted += f"; previous_actions={log.title('actions')}" * bool(idle[starts].all())
        log.warnings.append(
            "The reward is 0 on the first row of every episode and rarely elsewhere, so it may be "
            f"logged one row late. It was not shifted; --columns '{shifted}' shifts it."
        )
    elif _only_there(unpaid & idle, ends) and ends.sum() > 2:
        flags = ",".join(log.title(role) for role in ENDING if log.flag(role).any()) or "NAME"
        log.warnings.append(
            "The action and reward are 0 on the last row of every episode and rarely elsewhere. "
            "Those rows were read as steps; if they only hold the final observation, pass "
            f"--columns 'final={flags}'."
        )


def _refuse_blanks(log: Log, final: np.ndarray) -> None:
    late, starts = log.roles.late, starts_of(log["ends"])
    for role in ("actions", "rewards", "costs"):
        is_late = ("rewards" if role == "costs" else role) in late
        log.refuse_blanks(role, starts if is_late else final)
    for role in (*ENDING, "not_done"):
        log.refuse_blanks(role, final | (starts & bool(late)))
    if "next_observations" in log:
        log.refuse_blanks("next_observations", log["ends"] | final)
        log["unknown"] = log.flag("unknown") | log.blank("next_observations")


def _shift(log: Log) -> None:
    late, starts = log.roles.late, starts_of(log["ends"])
    if "rewards" in late:
        warn_of_lost_reward(log, starts, "the first rows of episodes, which no action led to")
        log["rewards"] = np.where(starts, 0, log["rewards"])
    for role in {*late, *(["costs"] if "rewards" in late and "costs" in log else [])}:
        log[role] = np.roll(log[role], -1, axis=0)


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

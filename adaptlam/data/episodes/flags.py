"""What a dataset's end flags mean. Tools use the same names for different things."""

import numpy as np

from adaptlam.data.episodes.log import Log, starts_of
from adaptlam.errors import InputError

ENDING = ("terminals", "timeouts", "done", "last")


def mark_ends(log: Log) -> None:
    """Sets 'flagged', which does not depend on the order of the rows."""
    if "step_type" in log:
        # dm_env and TF-Agents number the first, middle and last rows 0, 1 and 2.
        if not {0, 1} <= set(np.unique(log["step_type"])) or "last" in log or "first" in log:
            log.give_up("step_type")
        else:
            log["first"], log["last"] = log["step_type"] == 0, log["step_type"] == 2
            log.roles.places["first"] = log.roles.places["last"] = log.roles.places["step_type"]
            log.give_up("step_type")
    if "not_done" in log.roles.tentative and "not_done" in log:
        said_otherwise = "terminals" in log or ("done" in log and "timeouts" in log)
        if said_otherwise or ("done" in log and log["not_done"].all()):
            log.roles.ignored |= log.roles.places["not_done"].keys()
            log.give_up("not_done")
    log["flagged"] = np.any([log.flag(role) for role in (*ENDING, "final")], axis=0)
    if "not_done" in log:
        log["flagged"] |= log["not_done"] == 0
    if present := [f"'{log.title(role)}' is 1" for role in ENDING if role in log]:
        log.rules.append(f"An episode ends where {' or '.join(present)}.")
    if "not_done" in log:
        log.rules.append(f"An episode ends where '{log.title('not_done')}' is 0.")


def keep_on_last_rows(log: Log) -> None:
    """For formats whose episodes go on after a flag, which then only says that the task is done."""
    inside = np.append(np.diff(log["episode"]) == 0, False)
    if "step" in log:
        inside[:-1] &= np.diff(log["step"]) == 1
    for role in (role for role in ("terminals", "done") if role in log):
        if (early := log.flag(role) & inside).any():
            log[role] = np.where(early, 0, log[role])
            log.warnings.append(
                f"'{log.title(role)}' is set on {early.sum():,} rows before the last of their "
                f"episode, first {log.where(early.argmax())}. The recording goes on there, so only "
                "the last row was read as an end."
            )


def mark_terminals(log: Log) -> None:
    """Sets 'terminated' and 'ends' for rows in episode order."""
    _check_not_on_first_rows(log)
    if _terminal_may_be_the_time_limit(log):
        _settle_time_limit(log)
    done = "done" if "done" in log or "last" not in log else "last"
    if "terminals" in log:
        log["terminated"], rule = log.flag("terminals"), f"'{log.title('terminals')}' is 1"
        _warn_if_time_outs_are_terminal(log)
    elif "not_done" in log:
        log["terminated"] = (log["not_done"] == 0) & ~log.flag("timeouts")
        rule = f"'{log.title('not_done')}' is 0"
        rule += f" and '{log.title('timeouts')}' is 0" if "timeouts" in log else ""
    elif done in log:
        log["terminated"], rule = (
            log.flag(done) & ~log.flag("timeouts"),
            f"'{log.title(done)}' is 1",
        )
        if "timeouts" in log:
            rule += f" and '{log.title('timeouts')}' is 0"
        else:
            log.warnings.append(
                f"'{log.title(done)}' does not tell time-outs from terminals, so all were read as "
                f"terminal. Add 'truncated', or pass --columns 'timeouts={log.title(done)}' if all "
                "are time-outs."
            )
    else:
        log["terminated"], rule = np.zeros(len(log), bool), ""
        _warn_if_the_task_may_end(log)
    log.terminal_rule = (
        f"A step is terminal where {rule}. Every other end is a time-out."
        if rule
        else "Every end is a time-out."
    )
    log["ends"] = log["flagged"] | log["boundary"]


def _warn_if_the_task_may_end(log: Log) -> None:
    """A plant that never stops has no such column, and runs of one length have no use for it."""
    lengths = np.diff(np.flatnonzero(log["flagged"] | log["boundary"]), prepend=-1)
    alike = len(lengths) > 1 and len(set(lengths[:-1])) == 1 and lengths[-1] <= lengths[0]
    if not (log.is_continuous or alike or "timeouts" in log.roles.stated):
        log.warnings.append(
            "No column says where the task ended, so no step was read as terminal. If one does, "
            "name it with --columns as terminals, or as not_done if it is 0 there."
        )


def _check_not_on_first_rows(log: Log) -> None:
    flagged, boundary = log["flagged"], log["boundary"]
    first = starts_of(boundary) & ~boundary
    # A flag of the step before, as CleanRL logs it, or a log with its newest row first.
    if flagged.sum() >= 2 and first[flagged].all() and 2 * flagged.sum() >= first.sum():
        role = next(role for role in (*ENDING, "final", "not_done") if role in log)
        raise InputError(
            f"Its end flags are set only on the first rows of episodes, as in "
            f"{log.where(flagged.argmax())}. If they mark starts, pass --columns "
            f"'first={log.title(role)}'. If the newest row comes first, name the step or time "
            "with --columns step=NAME."
        )
    repeated = flagged[:-1] & flagged[1:] & ~boundary[:-1] & ~log.blank("actions")[1:]
    if "episode" in log and "last" not in log and repeated.any():
        log.warnings.append(
            f"{repeated.sum():,} rows repeat the end flag of the row before within one "
            f"'{log.title('episode')}', first {log.where(repeated.argmax() + 1)}. Each was read as "
            "an episode of one step. Set the flag on an episode's last row only."
        )


def _terminal_may_be_the_time_limit(log: Log) -> bool:
    if "terminals" not in log or "done" not in log or "timeouts" in log:
        return False
    if "terminals" in log.roles.stated or log.key("terminals") not in ("terminal", "terminals"):
        return False
    marked = log.flag("terminals")
    last_rows = np.flatnonzero(log["flagged"] | log["boundary"])
    lengths = np.diff(last_rows, prepend=-1)
    at_limit = (lengths[marked[last_rows]] == lengths.max()).all()
    periods = np.diff(np.flatnonzero(marked), prepend=-1)
    periodic = _is_scope_rl(log) and (periods == periods[:1]).all()
    return bool(marked.any() and (at_limit or periodic))


def _is_scope_rl(log: Log) -> bool:
    return log.has_column("pscore", "step_per_trajectory")


def _settle_time_limit(log: Log) -> None:
    name = log.title("terminals")
    if not _is_scope_rl(log):
        log.warnings.append(
            f"'{name}' is set only on the longest episodes, and was read as the end of the task. "
            f"Some tools use that name for the time limit: if so, pass --columns 'timeouts={name}'."
        )
        return
    log.layout += ", from SCOPE-RL"
    log.reassign("terminals", "timeouts")
    log.warnings.append(
        f"This looks like a SCOPE-RL log, so '{name}' was read as the time limit and the other "
        f"ends as terminal. --columns 'terminals={name}' overrides that."
    )
    # SCOPE-RL steps a finished environment on until the trajectory has its fixed length.
    done = log.flag("done")
    over = done & ~log.flag("timeouts") & ~log["boundary"]
    log.drop(np.append(False, over[:-1]) & done, "logged after the task had ended")


def _warn_if_time_outs_are_terminal(log: Log) -> None:
    cut, name = log.flag("timeouts"), log.title("terminals")
    if (
        not log.roles.stated & {"terminals", "timeouts"}
        and cut.sum() >= 2
        and log["terminated"][cut].all()
    ):
        log.warnings.append(
            f"'{name}' is also set at every time-out, so those were read as terminal. If it marks "
            f"any end, pass --columns 'done={name}'."
        )

"""Actions and rewards that are logged one row late, beside the observation that they led to."""

import numpy as np

from adaptlam.data.episodes.flags import ENDING
from adaptlam.data.episodes.log import Log, starts_of
from adaptlam.data.episodes.successors import warn_of_lost_reward

# Zeros on certain rows are placeholders only if no more than this share of the others has them.
RARE = 0.1


def only_there(found: np.ndarray, rows: np.ndarray) -> bool:
    """Whether something is `found` on all of these rows, and rarely on others."""
    return bool(rows.any() and not rows.all() and found[rows].all() and found[~rows].mean() <= RARE)


def find(log: Log, opening: np.ndarray, final: np.ndarray) -> None:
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
    zero_rewards, zero_actions = only_there(unpaid, starts), only_there(idle, starts)
    undo = ""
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
        undo = f" If the zeros are real, pass --columns 'rewards={log.title('rewards')}'."
        if zero_actions and not log["boundary"][:-1].any() and log["actions"].dtype.kind == "f":
            # Episodes that were joined with no ids show only in their placeholders.
            log["ends"] = ends | np.roll(idle & unpaid, -1)
    if found := sorted(late - before):
        names = " and ".join(f"'{log.title(role)}'" for role in found)
        log.warnings.append(
            f"Episodes open with no value in {names}, so each row was read as holding what led to "
            f"its observation, and those values were shifted back one row.{undo}"
        )
    elif not late and not final.any():
        _warn_of_placeholders(log, starts)


def _warn_of_placeholders(log: Log, starts: np.ndarray) -> None:
    unpaid, idle, ends = log.zero("rewards"), log.zero("actions"), log["ends"]
    shifted = f"previous_rewards={log.title('rewards')}"
    both = only_there(unpaid & idle, starts) and (starts.sum() > 2 or log["actions"][0].size > 1)
    if both or (only_there(unpaid, starts) and starts.sum() > 2):
        shifted += f"; previous_actions={log.title('actions')}" * bool(idle[starts].all())
        log.warnings.append(
            "The reward is 0 on the first row of every episode and rarely elsewhere, so it may be "
            f"logged one row late. It was not shifted; --columns '{shifted}' shifts it."
        )
    elif only_there(unpaid & idle, ends) and ends.sum() > 2:
        flags = ",".join(log.title(role) for role in ENDING if log.flag(role).any()) or "NAME"
        log.warnings.append(
            "The action and reward are 0 on the last row of every episode and rarely elsewhere. "
            "Those rows were read as steps; if they only hold the final observation, pass "
            f"--columns 'final={flags}'."
        )


def shift(log: Log) -> None:
    """Moves the late values back one row. An episode's last row is then no step."""
    late, starts = log.roles.late, starts_of(log["ends"])
    if "rewards" in late:
        warn_of_lost_reward(log, starts, "the first rows of episodes, which no action led to")
        log["rewards"] = np.where(starts, 0, log["rewards"])
    for role in {*late, *(["costs"] if "rewards" in late and "costs" in log else [])}:
        log[role] = np.roll(log[role], -1, axis=0)

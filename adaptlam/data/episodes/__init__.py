"""From logged rows to transitions. Tables and arrays alike pass through `transitions`."""

import numpy as np

from adaptlam.data.episodes import alignment, clock, flags, order, padding, successors, values
from adaptlam.data.episodes.log import Log
from adaptlam.data.transitions import Transitions
from adaptlam.settings.fields import ActionKind


def transitions(log: Log, action_kind: ActionKind | None) -> Transitions:
    """Order the rows, find the episodes, drop the rows that are no steps, and pair the rest."""
    padding.drop_masked(log)
    values.check(log)
    flags.mark_ends(log)
    clock.read(log)
    order.arrange(log)
    padding.drop_zeros(log)
    flags.mark_terminals(log)
    alignment.align(log)
    order.restore_file_order(log)
    return successors.pair(log, action_kind)


def as_stored(log: Log, action_kind: ActionKind | None) -> Transitions:
    """For rows that are known to be steps in episode order, so that nothing is inferred."""
    values.check(log)
    for role in log.roles.places:
        log.refuse_blanks(role)
    flags.mark_ends(log)
    log["boundary"] = np.arange(len(log)) == len(log) - 1
    flags.mark_terminals(log)
    return successors.pair(log, action_kind)

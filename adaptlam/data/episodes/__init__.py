"""From logged rows to transitions. Tables and arrays alike pass through `transitions`."""

from adaptlam.data.episodes import alignment, flags, order, padding, successors, values
from adaptlam.data.episodes.log import Log
from adaptlam.data.transitions import Transitions


def transitions(log: Log) -> Transitions:
    """Order the rows, find the episodes, drop the rows that are no steps, and pair the rest."""
    padding.drop_masked(log)
    values.check(log)
    flags.mark_ends(log)
    values.find_copies(log)
    order.arrange(log)
    padding.drop_zeros(log)
    flags.mark_terminals(log)
    values.mend(log)
    alignment.align(log)
    order.restore_file_order(log)
    return successors.pair(log, suspicious=True)


def as_stored(log: Log) -> Transitions:
    """For rows that are known to be steps in episode order, so that nothing is inferred."""
    values.check(log)
    flags.mark_ends(log)
    log["boundary"] = log.flag("cut")
    log["boundary"][-1] = True
    flags.mark_terminals(log)
    values.mend(log)
    for role in log.roles.places:
        log.refuse_blanks(role)
    return successors.pair(log, suspicious=False)

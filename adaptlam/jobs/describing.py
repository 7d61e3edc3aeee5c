"""From the datasets and what the user says of the plant, to the job's layout."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from adaptlam.data.pair import Layout
from adaptlam.data.plant import MAX_PAST, as_stated
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.lags import Lags, dead_times, lags_of, memory_needed, suggestions, unaffected
from adaptlam.networks.past import usual_action
from adaptlam.runs.results import DeadTime
from adaptlam.settings.groups import DIRECT
from adaptlam.settings.spec import Spec

# Enough for a PID law with a filter, and to tell a disturbance from the plant's own response.
CONTROLLER_MEMORY = 6


class Described(NamedTuple):
    layout: Layout
    datasets: list[Transitions]
    """With their rewards and costs, and with memory, their history."""
    dead_times: tuple[DeadTime, ...]


def describe(layout: Layout, datasets: Sequence[Transitions], spec: Spec) -> Described:
    """As stated, and with what the data shows of clocks, memory and dead times."""
    layout, datasets = as_stated(layout, datasets, spec.columns, spec)
    lags = lags_of(datasets, layout)
    suspects = unaffected(lags)
    # A clock is replayed with the disturbances. An angle that the actions turn is not.
    measured = {column for column, _ in layout.setpoints}
    clocks = {c.column for c in layout.cyclic if c.column in suspects} - measured
    layout = replace(layout, disturbances=tuple(sorted(clocks.union(layout.disturbances))))
    ignored = [*layout.disturbances, *(set(suspects) - measured)]
    found = memory_needed(lags, ignored) if spec.memory == "auto" else 0
    if spec.memory == "auto" and _is_a_controller(lags, layout, spec):
        width = layout.observation_shape[0] + layout.action_size
        found = max(found, min(CONTROLLER_MEMORY, MAX_PAST // width))
    if memory := max(found, layout.memory):
        layout = replace(layout, memory=memory, usual_action=usual_action(layout, datasets[0]))
        datasets = [replace(data, kept_history=data.history) for data in datasets]
    notes = suggestions(lags, layout, suspects)
    datasets[0] = replace(datasets[0], warnings=(*datasets[0].warnings, *notes))
    return Described(layout, datasets, tuple(dead_times(lags, layout, ignored)))


def _is_a_controller(lags: Sequence[Lags], layout: Layout, spec: Spec) -> bool:
    """Whether the policy needs a past of its own, as a PID does, whatever the plant needs."""
    if spec.algo not in DIRECT or layout.observation_kind != "vector":
        return False
    if spec.algo == "model" or spec.max_change or layout.setpoints:
        return True
    return any(logs.acts_on_past() for logs in lags[:1])

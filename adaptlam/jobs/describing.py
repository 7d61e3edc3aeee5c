"""From the datasets and what the user says of the plant, to the job's layout."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from adaptlam.data.pair import Layout
from adaptlam.data.plant import as_stated
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.lags import dead_times, lags_of, memory_needed, suggestions, unaffected
from adaptlam.networks.past import usual_action
from adaptlam.runs.results import DeadTime
from adaptlam.settings.spec import Spec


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
    if memory := max(found, layout.memory):
        layout = replace(layout, memory=memory, usual_action=usual_action(layout, datasets[0]))
        datasets = [replace(data, kept_history=data.history) for data in datasets]
    notes = suggestions(lags, layout, suspects)
    datasets[0] = replace(datasets[0], warnings=(*datasets[0].warnings, *notes))
    return Described(layout, datasets, tuple(dead_times(lags, layout, ignored)))

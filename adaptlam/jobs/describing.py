"""From the datasets and what the user says of the plant, to the job's layout."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptlam.data import splits
from adaptlam.data.pair import Layout, Pair
from adaptlam.data.plant import MAX_PAST, as_stated
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.episodes import horizon_of
from adaptlam.dynamics.fitting import MAX_TARGET_ROWS
from adaptlam.dynamics.lags import Lags, dead_times, lags_of, memory_needed, suggestions, unaffected
from adaptlam.dynamics.sizes import inverse
from adaptlam.networks.past import usual_action
from adaptlam.runs.results import DeadTime
from adaptlam.settings.groups import LONG_DISCOUNT
from adaptlam.settings.plant import CONTROLLER_MEMORY
from adaptlam.settings.spec import Spec

# A discount looks this many time constants ahead, but no further than this share of an episode.
TIME_CONSTANTS, OF_EPISODE, MIN_STEPS_AHEAD = 2, 0.5, 10


class Described(NamedTuple):
    layout: Layout
    datasets: list[Transitions]
    """With their rewards and costs, and with memory, their history."""
    dead_times: tuple[DeadTime, ...]


def describe(
    layout: Layout, datasets: Sequence[Transitions], spec: Spec, learners: Sequence[str]
) -> Described:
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
    if spec.memory == "auto" and _is_a_controller(lags, layout, spec, learners):
        width = layout.observation_shape[0] + layout.action_size
        found = max(found, min(CONTROLLER_MEMORY, MAX_PAST // width))
    if memory := max(found, layout.memory):
        layout = replace(layout, memory=memory, usual_action=usual_action(layout, datasets[0]))
        datasets = [replace(data, kept_history=data.history) for data in datasets]
    notes = suggestions(lags, layout, suspects)
    datasets[0] = replace(datasets[0], warnings=(*datasets[0].warnings, *notes))
    return Described(layout, datasets, tuple(dead_times(lags, layout, ignored)))


def _is_a_controller(
    lags: Sequence[Lags], layout: Layout, spec: Spec, learners: Sequence[str]
) -> bool:
    """Whether the policy needs a past of its own, as a PID does, whatever the plant needs."""
    if not (spec.algo == "bc" or "model" in learners) or layout.observation_kind != "vector":
        return False
    if spec.algo == "model" or spec.max_change or layout.setpoints:
        return True
    return any(logs.acts_on_past() for logs in lags[:1])


def discount(pair: Pair, horizon: int | None) -> float:
    """The γ that looks as far ahead as an action matters. Looking further only adds noise.

    A column's time constant is that of a first-order lag whose steps are as large as its own.
    """
    layout = pair.layout
    if layout.observation_kind != "vector":
        return LONG_DISCOUNT
    slowest = 0.0
    for data in (splits.at_most(d, MAX_TARGET_ROWS, 0) for d in (pair.target, pair.source)):
        before, after = (x[data.next_known] for x in (data.observations, data.next_observations))
        if len(before):
            steps = np.square(layout.change(before, after), dtype=np.float64).mean(axis=0)
            constants = 2 * before.var(axis=0, dtype=np.float64) * inverse(steps)
            slowest = np.delete(constants, layout.disturbances).max(initial=slowest)
    episode = horizon or max(horizon_of(d, pair.source) for d in (pair.target, pair.source))
    ahead = max(min(TIME_CONSTANTS * slowest, OF_EPISODE * episode), MIN_STEPS_AHEAD)
    return min(round(1 - 1 / float(ahead), 2), LONG_DISCOUNT)

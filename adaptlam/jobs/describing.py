"""From the datasets and what the user says of the plant, to the job's layout."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from adaptlam.data.formula import formula_of, with_formulas
from adaptlam.data.pair import Layout
from adaptlam.data.plant import described
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.lags import dead_times, lags_of, memory_needed, suggestions, unaffected
from adaptlam.errors import InputError
from adaptlam.networks.past import usual_action
from adaptlam.runs.results import DeadTime
from adaptlam.settings.spec import Spec

# Past steps × (observations + actions). Fitting the model's difference costs the cube of this.
MAX_PAST = 512


class Described(NamedTuple):
    layout: Layout
    datasets: list[Transitions]
    """With their rewards and costs, and with memory, their history."""
    dead_times: tuple[DeadTime, ...]


def describe(layout: Layout, datasets: Sequence[Transitions], spec: Spec) -> Described:
    """`datasets` are the target and then the sources, with their columns in one order."""
    layout = replace(described(layout, spec.columns, datasets), reward=spec.reward, cost=spec.cost)
    least = _least_memory(layout, spec)
    datasets = [with_formulas(data, layout) for data in datasets]
    for data in datasets:
        if not data.has_rewards:
            raise InputError(
                f"{data.name} has no rewards. Give a formula of its columns with --reward, such as "
                "'-(next.Temp - next.Setpoint)**2', or name their column with --columns "
                "'rewards=NAME'."
            )
    lags = lags_of(datasets, layout)
    suspects = unaffected(lags)
    # A clock is replayed with the disturbances. An angle that the actions turn is not.
    measured = {column for column, _ in layout.setpoints}
    clocks = {c.column for c in layout.cyclic if c.column in suspects} - measured
    layout = replace(layout, disturbances=tuple(sorted(clocks.union(layout.disturbances))))
    ignored = [*layout.disturbances, *(set(suspects) - measured)]
    memory = max(memory_needed(lags, ignored), least) if spec.memory == "auto" else spec.memory
    if memory:
        layout = replace(layout, memory=memory, usual_action=usual_action(layout, datasets[0]))
        datasets = [replace(data, kept_history=data.history) for data in datasets]
    notes = suggestions(lags, layout, suspects)
    datasets[0] = replace(datasets[0], warnings=(*datasets[0].warnings, *notes))
    return Described(layout, datasets, tuple(dead_times(lags, layout, ignored)))


def _least_memory(layout: Layout, spec: Spec) -> int:
    """What the formulas need. It refuses a memory that cannot be had."""
    formulas = filter(None, (formula_of(role, layout) for role in ("reward", "cost")))
    least = int(any(formula.uses("previous") for formula in formulas))
    if (wanted := least if spec.memory == "auto" else spec.memory) < least:
        raise InputError("A formula has a previous value, which needs memory. Leave out --memory.")
    if wanted and layout.observation_kind != "vector":
        raise InputError(
            "Memory, and a formula's previous values, need observations that are vectors. Leave "
            "them out."
        )
    if wanted and wanted * (width := layout.observation_shape[0] + layout.action_size) > MAX_PAST:
        raise InputError(
            f"A memory of {wanted} steps of {width} columns is over the limit of {MAX_PAST} numbers. "
            "Lower --memory, or choose fewer observations with --columns."
        )
    return least

"""What the user says of the plant, resolved against the data's columns."""

from collections.abc import Sequence
from dataclasses import replace

from adaptlam.data.formula import formula_of, with_formulas
from adaptlam.data.lookup import column_named
from adaptlam.data.pair import Cycle, Layout, observation_titles
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import Columns
from adaptlam.settings.plant import PlantSettings

# Past steps × (observations + actions). Fitting the model's difference costs the cube of this.
MAX_PAST = 512


def as_stated(
    layout: Layout, datasets: Sequence[Transitions], columns: Columns, settings: PlantSettings
) -> tuple[Layout, list[Transitions]]:
    """The layout as the user describes it, and the datasets with its rewards and costs."""
    layout = replace(
        described(layout, columns, datasets), reward=settings.reward, cost=settings.cost
    )
    layout = replace(layout, memory=_least_memory(layout, settings))
    datasets = [with_formulas(data, layout) for data in datasets]
    for data in datasets:
        if not data.has_rewards:
            raise InputError(
                f"{data.name} has no rewards. Give a formula of its columns with --reward, such as "
                "'-(next.Temp - next.Setpoint)**2', or name their column with --columns "
                "'rewards=NAME'."
            )
    return layout, datasets


def described(layout: Layout, columns: Columns, datasets: Sequence[Transitions]) -> Layout:
    """With the disturbances, set-points and cycles that `columns` names."""

    def place(role: str, name: str) -> int:
        try:
            if layout.observation_kind != "vector":
                raise InputError("That needs observations that are vectors. Leave it out.")
            kind, found = column_named(name.strip(), layout)
            if kind == "action":
                raise InputError("It is an action. Name an observation.")
        except InputError as error:
            raise InputError(f"--columns has '{name}' in {role}. {error}") from None
        return found

    def pair(text: str) -> tuple[int, int]:
        """A tag may have colons of its own, so it is split where both sides are columns."""
        faults = []
        for colon in (k for k, letter in enumerate(text) if letter == ":"):
            try:
                return place("setpoints", text[:colon]), place("setpoints", text[colon + 1 :])
            except InputError as error:
                faults.append(error)
        raise faults[0]

    def cycle(text: str) -> Cycle:
        name, _, written = text.rpartition(":")
        j, period = place("cyclic", name), float(written)
        low = min(float(data.frames[:, j].min()) for data in datasets)
        high = max(float(data.frames[:, j].max()) for data in datasets)
        if high - low > 1.001 * period:
            raise InputError(
                f"{name} runs from {low:g} to {high:g}, which is more than its period of "
                f"{period:g}. Correct the period, or store it within one turn in every dataset."
            )
        return Cycle(j, period, (low + high - period) / 2)

    setpoints = tuple(map(pair, columns.get("setpoints", ())))
    disturbances = {place("disturbances", name) for name in columns.get("disturbances", ())}
    disturbances |= {setpoint for _, setpoint in setpoints}
    for measured, _ in setpoints:
        if measured in disturbances:
            raise InputError(
                f"{observation_titles(layout)[measured]} is to follow a set-point, yet is named as "
                "a disturbance or a set-point. Write setpoints=MEASURED:SETPOINT."
            )
    if disturbances and len(disturbances) == layout.observation_shape[0]:
        raise InputError("Every observation is a disturbance. Add one that the actions affect.")
    cyclic = {found.column: found for found in map(cycle, columns.get("cyclic", ()))}
    return replace(
        layout,
        disturbances=tuple(sorted(disturbances)),
        setpoints=setpoints,
        cyclic=tuple(cyclic.values()),
    )


def _least_memory(layout: Layout, settings: PlantSettings) -> int:
    """As given, or else what the formulas need. It refuses a memory that cannot be had."""
    formulas = filter(None, (formula_of(role, layout) for role in ("reward", "cost")))
    least = int(any(formula.uses("previous") for formula in formulas))
    if (wanted := least if settings.memory == "auto" else settings.memory) < least:
        raise InputError("A formula has a previous value, which needs memory. Leave out --memory.")
    if wanted and layout.observation_kind != "vector":
        raise InputError(
            "Memory, and a formula's previous values, need observations that are vectors. Leave "
            "them out."
        )
    if wanted and wanted * (width := layout.observation_shape[0] + layout.action_size) > MAX_PAST:
        raise InputError(
            f"A memory of {wanted} steps of {width} columns is over the limit of {MAX_PAST} "
            "numbers. Lower --memory, or choose fewer observations with --columns."
        )
    return wanted

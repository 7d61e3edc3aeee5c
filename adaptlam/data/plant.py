"""What the user says of the plant, resolved against the data's columns."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace

from adaptlam.data import names
from adaptlam.data.pair import Cycle, Layout, action_titles, observation_titles
from adaptlam.data.roles import key_of
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError, suggestion
from adaptlam.settings.fields import Columns

_BY_PLACE = re.compile(r"(obs|action)(?:\[(\d+)\])?")


def column_named(name: str, layout: Layout) -> tuple[str, int]:
    """Whether a column is an observation or an action, and its place among those."""
    if layout.observation_kind == "image":
        raise InputError("Images have no columns. Store the rewards with the data.")
    sizes = {"observation": (*layout.observation_shape, 1)[0], "action": layout.action_columns}
    titles, short = (
        {(kind, j): own for kind in sizes for j, own in enumerate(getattr(layout, f"{kind}_{of}"))}
        for of in ("titles", "names")
    )
    if name not in titles.values() and (by_place := _BY_PLACE.fullmatch(name)):
        kind = "observation" if by_place[1] == "obs" else "action"
        if int(by_place[2] or 0) < sizes[kind] and (by_place[2] or sizes[kind] == 1):
            return kind, int(by_place[2] or 0)
    spellings: list[Callable[[str], str]] = [lambda x: unicodedata.normalize("NFKC", x), key_of]
    for spelling, known in ((s, k) for k in (titles, short) for s in spellings):
        found = [column for column, own in known.items() if spelling(own) == spelling(name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"'{name}' is both an observation and an action. Give its whole name.")
    if not (spoken := [own for own in (short | titles).values() if not own.isdecimal()]):
        raise InputError(
            f"The data does not name its columns. They are obs[0] to "
            f"obs[{sizes['observation'] - 1}], and action[0] to action[{sizes['action'] - 1}]."
        )
    close = suggestion(name, [re.sub(r"\s*[(\[][^(\[]*$", "", own) or own for own in spoken])
    raise InputError(
        f"No observation or action is named '{name}'.{close} They are "
        f"{names.listed([*observation_titles(layout), *action_titles(layout)])}; --columns "
        "chooses others."
    )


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

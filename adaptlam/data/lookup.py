"""The column that a user means by a name."""

import re
import unicodedata
from collections.abc import Callable

from adaptlam.data import names
from adaptlam.data.pair import Layout, action_titles, observation_titles
from adaptlam.data.roles import key_of
from adaptlam.errors import InputError, suggestion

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

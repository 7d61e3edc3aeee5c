"""The settings that can be searched together with λ."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from adaptlam.errors import suggestion
from adaptlam.settings.candidate import ACTOR_LAM


class Searchable(NamedTuple):
    usual: tuple[float, float]
    algo: str | None
    """None for a setting of every network."""
    below: float = float("inf")
    """Values lie strictly between 0 and this."""
    log: bool = True
    ends: bool = False
    """They may be 0 and `below` too."""


SEARCHABLE = {
    "learning_rate": Searchable((1e-4, 1e-2), None),
    "target_rate": Searchable((5e-3, 0.2), None, below=1),
    "cql_alpha": Searchable((0.01, 10), "cql"),
    "expectile": Searchable((0.6, 0.95), "iql", below=1, log=False),
    "inverse_temperature": Searchable((0.3, 30), "iql"),
    "bcq_threshold": Searchable((0.05, 0.9), "bcq", below=1, log=False),
    "td3bc_alpha": Searchable((0.3, 30), "td3bc"),
    ACTOR_LAM: Searchable((0, 1), None, below=1, log=False, ends=True),
}


def parse(given: Any) -> dict[str, tuple[float, float]]:
    """Ranges from `a,b=1:2`, from a list of such parts, or from a mapping to pairs or None."""
    if isinstance(given, str):
        given = given.split(",")
    if isinstance(given, list | tuple):
        given = dict(str(part).partition("=")[::2] for part in given)
    if not isinstance(given, Mapping):
        raise ValueError("list the settings, as in expectile,learning_rate=1e-4:1e-2")
    names = (str(name).strip().replace("-", "_") for name in given)
    return {name: _range(name, ends) for name, ends in zip(names, given.values(), strict=True)}


def _range(name: str, ends: Any) -> tuple[float, float]:
    if name not in SEARCHABLE:
        hint = suggestion(name, SEARCHABLE) or f" Choose from {', '.join(SEARCHABLE)}"
        raise ValueError(f"'{name}' cannot be searched.{hint}")
    if ends in ("", None):
        return SEARCHABLE[name].usual
    limit = SEARCHABLE[name].below
    try:
        low, high = map(float, ends.split(":") if isinstance(ends, str) else ends)
    except (TypeError, ValueError):
        low = high = 0
    closed = SEARCHABLE[name].ends
    if not (0 <= low < high <= limit if closed else 0 < low < high < limit):
        sign = "≤" if closed else "<"
        top = f" {sign} {limit:g}" if limit < float("inf") else ""
        raise ValueError(f"give the range of {name} as LOW:HIGH, with 0 {sign} LOW < HIGH{top}")
    return low, high


def check_used(names: Iterable[str], algo: str) -> None:
    for name in names:
        if algo == "tabular" or SEARCHABLE[name].algo not in (None, algo):
            raise ValueError(f"{algo} does not use {name}. Leave it out of also_search.")

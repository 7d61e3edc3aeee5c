"""The units in columns' titles, as in `Temp (°C)`, and converting between them."""

import re
import unicodedata
from functools import cache
from typing import Any

UNIT = re.compile(r"\((?!\d+\))[^()]*\)$|\s\[(?!\d+\])[^][]*\]$")
# How plants write what Pint spells otherwise, or would take for coulombs and farads.
_SPELLINGS = {
    r"(?i)^(deg(rees?)? ?|[°o] ?)?(C|F)$": lambda match: f"deg{match[3].upper()}",
    r"(?i)^(-|1|0-1|fraction|p\.?u\.?)$": "dimensionless",
    r"(?i)^(0-100 ?%?|pct)$": "percent",
    r"(?<=[a-z])(?=-?\d)": "^",
}


def unit_of(title: str) -> str:
    match = UNIT.search(unicodedata.normalize("NFKC", title).strip())
    return match[0].strip()[1:-1].strip() if match else ""


def titled(title: str, unit: str) -> str:
    """With a unit that the file gives elsewhere than in the title."""
    full = f"{title} [{unit.strip('[]')}]" if unit.count("(") > unit.startswith("(") else ""
    full = full or f"{title} ({unit.strip('[]()')})"
    return full if title and unit_of(full) and not unit_of(title) else title


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _parsed(unit: str) -> Any:
    for pattern, spelling in _SPELLINGS.items():
        unit = re.sub(pattern, spelling, unit)  # type: ignore[call-overload]
    # Pint works out powers, and a tower of them would never finish.
    if len(unit) > 40 or re.search(r"\d\W*\d", unit):
        return None
    try:
        return _registry().Unit(unit)
    except Exception:
        # Its parser fails in many ways on text that is no unit.
        return None


def conversion(old: str, new: str) -> tuple[float, float] | None:
    """The factor and offset that turn values in `old` into `new`, if both measure one thing."""
    if old == new:
        return 1, 0
    one, other = _parsed(old), _parsed(new)
    if one is None or other is None:
        return (1, 0) if old.casefold() == new.casefold() else None
    # Root units keep the radian, so Hz is not taken for rad/s.
    if _registry().get_root_units(one)[1] != _registry().get_root_units(other)[1]:
        return None
    at_0, at_1, at_2 = (_registry().convert(value, one, other) for value in (0.0, 1.0, 2.0))
    # Decibels have no factor.
    return (at_1 - at_0, at_0) if abs(at_2 - 2 * at_1 + at_0) < 1e-6 * abs(at_1 - at_0) else None

"""Which columns of a table are what, by their common names or by the user's mapping."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from adaptlam.data.names import listed, plain
from adaptlam.errors import InputError, suggestion
from adaptlam.settings.fields import Columns

MOST_COLUMNS = 20_000
# Where a table has several of a role's names, the earliest here is taken.
_SINGLE = {
    "rewards": ("reward", "rewards", "rew", "rews", "r"),
    # Only --columns gives this role, since a column named 'cost' may be an observation.
    "costs": (),
    "terminals": (
        *("terminal", "terminals", "terminated", "termination", "terminations"),
        *("is_terminal", "terminateds"),
    ),
    "timeouts": (
        *("timeout", "timeouts", "time_out", "truncated", "truncation", "truncations"),
        *("truncateds", "timelimit_truncated"),
    ),
    "done": ("done", "dones", "is_done", "is_last"),
    "episode": (
        *("episode", "episode_id", "episode_index", "episode_number", "ep", "eps_id"),
        *("trajectory", "trajectory_id", "traj", "traj_id"),
    ),
    "step": ("step", "timestep", "time_step", "step_index", "step_id", "t"),
}
_PREFIXES = {
    "observations": ("observations", "observation", "obs", "states", "state", "s"),
    "actions": ("actions", "action", "acts", "act", "a", "u"),
}
# What loggers write beside an action, and beside everything.
_NOT_AN_ACTION = re.compile(r"(log_?)?p(rob\w*)?|dist\w*|values?|mask\w*|logits?\w*")
_BOOKKEEPING = re.compile(r"|unnamed_\d+|index\w*|id|seed|date\w*|time(stamp)?|infos?(_\w+)?")
_NEXT = re.compile(r"(?:^|_)(?:next|new)(?=_|\d|$)|^next(?=obs|state)")


@dataclass(frozen=True)
class Roles:
    header: Sequence[str]
    places: dict[str, dict[int, str]]
    """For each role that is present, its columns' places and their names within the role."""
    warnings: list[str]

    @property
    def used(self) -> list[int]:
        return sorted({place for columns in self.places.values() for place in columns})


def names_rewards(header: Sequence[str], mapping: Columns) -> bool:
    keys = set(map(_key, header))
    return not keys.isdisjoint(map(_key, mapping.get("rewards", _SINGLE["rewards"])))


def assign(header: Sequence[str], mapping: Columns) -> Roles:
    if len(header) > MOST_COLUMNS:
        raise InputError(f"It has over {MOST_COLUMNS:,} columns, the limit. Use an npz file.")
    keys = [_key(name) for name in header]
    places = {role: _mapped(role, wanted, header, keys) for role, wanted in mapping.items()}
    taken = {place for own in places.values() for place in own}
    # A measurement can be both observed and a cost.
    taken -= {p for p in places.get("costs", ()) if _within("observations", keys[p]) is not None}
    free = {place: key for place, key in enumerate(keys) if place not in taken}

    def take(role: str, found: dict[int, str]) -> None:
        if found and role not in places:
            places[role] = found
            for place in found:
                del free[place]

    for role, spellings in _SINGLE.items():
        present = next((name for name in spellings if name in free.values()), None)
        take(role, {place: "" for place, key in free.items() if key == present})
    now = {place: key for place, key in free.items() if not _NEXT.search(key)}
    for role in _PREFIXES:
        take(role, _prefixed(role, {place: now[place] for place in now if place in free}))
    warnings = []
    if "observations" not in places:
        rest = [p for p in now if p in free and not _BOOKKEEPING.fullmatch(keys[p])]
        take("observations", {place: keys[place] for place in rest})
        warnings.append(
            "No column is named as an observation, so the remaining ones were taken: "
            f"{listed([header[place] for place in rest])}. --columns chooses others."
        )
    for role in ("rewards", "actions", "observations"):
        if role not in places:
            raise InputError(missing(role, header))
    take("next_observations", _following(places["observations"], free, header))
    _check_distinct(places, header, keys)
    if unused := [header[place] for place, key in free.items() if not _BOOKKEEPING.fullmatch(key)]:
        warnings.append(f"These columns were not used: {listed(unused)}.")
    return Roles(header, places, warnings)


def missing(role: str, header: Sequence[str]) -> str:
    return (
        f"No column is named as {role}; it has {listed([name for name in header if name])}. "
        f"Say which with --columns '{role}=NAME', or rename it."
    )


def _key(name: str) -> str:
    """Without a unit, as in `Speed (m/s)`."""
    return plain(re.sub(r"\s*(\((?!\d+\))[^()]*\)|\s\[(?!\d+\])[^][]*\])\s*$", "", name) or name)


def _mapped(
    role: str, wanted: Sequence[str], header: Sequence[str], keys: list[str]
) -> dict[int, str]:
    found: dict[int, str] = {}
    for name in wanted:
        key, starred = _key(name), name.endswith("*")
        places = [
            p for p, own in enumerate(keys) if own == key or (starred and own.startswith(key))
        ]
        if starred and role == "observations":
            places = [place for place in places if not _NEXT.search(keys[place])]
        if not places:
            remedy = suggestion(key, keys) or f" It has {listed(header)}."
            raise InputError(f"It has no column '{name}' for {role}.{remedy}")
        found |= _in_order({place: _within(role, keys[place]) or keys[place] for place in places})
    if role in _SINGLE and len(found) > 1:
        raise InputError(f"--columns gives {len(found)} columns for {role}. Name one.")
    return found


def _rest(prefix: str, key: str) -> str | None:
    """What follows a prefix. A single letter counts as one only before a number."""
    match = re.fullmatch(rf"{prefix}(?:_?(\d+)|_(.+))?", key)
    if match is None or (len(prefix) == 1 and match[2]):
        return None
    return match[1] or match[2] or ""


def _within(role: str, key: str) -> str | None:
    rests = (_rest(prefix, key) for prefix in _PREFIXES.get(role, ()))
    return next((rest for rest in rests if rest is not None), None)


def _prefixed(role: str, free: dict[int, str]) -> dict[int, str]:
    for prefix in _PREFIXES[role]:
        found = {p: rest for p, key in free.items() if (rest := _rest(prefix, key)) is not None}
        if role == "actions":
            found = {p: rest for p, rest in found.items() if not _NOT_AN_ACTION.fullmatch(rest)}
        if bare := [place for place, rest in found.items() if not rest]:
            return dict.fromkeys(bare, "")
        if found:
            return _in_order(found)
    return {}


def _in_order(found: dict[int, str]) -> dict[int, str]:
    """Numbered columns go by number, since an export may put obs_10 before obs_2."""
    if not all(name.isdecimal() and len(name) < 10 for name in found.values()):
        return found
    return dict(sorted(found.items(), key=lambda item: int(item[1])))


def _following(seen: dict[int, str], free: dict[int, str], header: Sequence[str]) -> dict[int, str]:
    """Each observation column's twin, as next_obs_0, obs_next_0 and obs_0_next are obs_0's."""
    twins: dict[str, int] = {}
    for place, key in free.items():
        if _NEXT.search(key):
            bare = plain(_NEXT.sub("_", key, count=1))
            twins[bare if (rest := _within("observations", bare)) is None else rest] = place
    lacking = [place for place, name in seen.items() if name not in twins]
    if len(lacking) == len(seen):
        return {}
    if lacking:
        raise InputError(
            f"It has next observations, but none for '{header[lacking[0]]}'. Add that column, or "
            "choose the observations with --columns."
        )
    return {twins[name]: name for name in seen.values()}


def _check_distinct(
    places: dict[str, dict[int, str]], header: Sequence[str], keys: list[str]
) -> None:
    seen, counts = set(), Counter(keys)
    for role, columns in places.items():
        for place, name in columns.items():
            if (role, name) in seen or counts[keys[place]] > 1:
                raise InputError(f"Two columns are named '{header[place]}'. Remove or rename one.")
            seen.add((role, name))

"""Which columns or arrays are what, by their common names or by the user's mapping."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from adaptlam.data.names import listed, plain
from adaptlam.data.units import UNIT
from adaptlam.errors import InputError, suggestion
from adaptlam.settings.fields import PLANT_ROLES, Columns

MAX_COLUMNS = 20_000
TOO_WIDE = f"It has over {MAX_COLUMNS:,} columns, the limit. Use an npz file."
REQUIRED = ("actions", "observations")
# Where a dataset has several of a role's names, the earliest here is taken.
NAMES = {
    "rewards": (
        *("reward", "rewards", "rew", "rews", "r", "next_reward"),
        *("prev_reward", "prev_rewards", "previous_reward", "previous_rewards"),
    ),
    "terminals": (
        *("terminal", "terminals", "terminated", "termination", "terminations"),
        *("is_terminal", "terminateds", "next_terminated"),
    ),
    "timeouts": (
        *("timeout", "timeouts", "time_out", "truncated", "truncation", "truncations"),
        *("truncateds", "timelimit_truncated", "next_truncated"),
    ),
    "done": ("done", "dones", "is_done", "next_done", "dones_float"),
    "last": ("is_last",),
    "episode": (
        *("episode", "episode_id", "episode_index", "episode_number", "ep", "eps_id"),
        *("trajectory", "trajectory_id", "traj", "traj_id"),
    ),
    "step": ("step", "timestep", "time_step", "step_index", "step_id", "t"),
}
# These may mean something else, so they get their role only where their values fit it.
TENTATIVE_NAMES = {
    "terminals": ("is_terminated",),
    "timeouts": ("is_truncated", "time_outs", "info_timelimit_truncated"),
    "episode": ("episode_ids", "episode_idx", "episodes", "ep_id", "traj_ids"),
    "step": ("frame_index", "step_idx", "step_count", "timesteps"),
    "env": (
        *("env_id", "env_ids", "env_index", "env_idx", "env", "environment", "environment_id"),
        *("worker_id", "worker_index", "worker", "agent_index", "agent_id"),
        *("env_num", "env_number", "sub_env", "actor_id"),
    ),
    "first": ("is_first", "episode_start", "episode_starts", "is_init", "first"),
    "not_done": (
        *("not_done", "not_dones", "not_terminal", "not_terminals", "not_terminated"),
        *("non_terminal", "non_terminals", "continue", "continues", "discount", "discounts"),
    ),
    "mask": ("mask", "masks", "attention_mask", "valid", "is_valid"),
    "step_type": ("step_type",),
    "time": (
        *("timestamp", "timestamps", "datetime", "date_time"),
        *("time", "time_s", "time_ms", "date"),
    ),
}
PREFIXES = {
    "observations": ("observations", "observation", "obs", "states", "state", "s"),
    "actions": (
        *("actions", "action", "acts", "act", "a", "u"),
        *("prev_actions", "prev_action", "previous_actions", "previous_action"),
    ),
}
_SEVERAL = {"observations", "next_observations", "actions", "episode", "env", "final", "ignore"}
# What loggers write beside an action, and beside everything.
_NOT_AN_ACTION = re.compile(r"(log_?)?p(rob\w*)?|dist\w*|values?|mask\w*|logits?\w*")
_BOOKKEEPING = re.compile(r"|unnamed_\d+|index\w*|id|seed|date\w*|time(stamp)?|infos?(_\w+)?")
_NEXT = re.compile(r"(?:^|_)(?:next|new|tp1)(?=_|\d|$)|^next(?=obs|state)|_prime(?=_|\d|$)")


@dataclass
class Roles:
    header: Sequence[str]
    places: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each role that is present, its columns' places and their names within the role."""
    stated: set[str] = field(default_factory=set)
    """The roles that --columns gave."""
    absent: dict[str, str] = field(default_factory=dict)
    """Those that it gave for other datasets, as `Interpretation` has them."""
    tentative: set[str] = field(default_factory=set)
    """The roles that are given up if their values do not fit them."""
    late: set[str] = field(default_factory=set)
    """Of actions and rewards, those that hold what led to their row's observation."""
    ignored: set[int] = field(default_factory=set)
    described: dict[int, str] = field(default_factory=dict)
    """The observations that --columns names as disturbances, set-points or cyclic."""
    remaining: bool = False
    """No column is named as an observation, so those with no other role are."""
    warnings: list[str] = field(default_factory=list)

    @property
    def used(self) -> list[int]:
        return sorted({place for columns in self.places.values() for place in columns})

    def titles(self, role: str) -> tuple[str, ...]:
        """A role's columns as the file names them."""
        return tuple(self.header[place] for place in self.places.get(role, ()))


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(key_of(name)))


def key_of(name: str) -> str:
    """A name without case, punctuation or a unit, as in `Speed (m/s)`."""
    name = unicodedata.normalize("NFKC", name).strip()
    return plain(UNIT.sub("", name) or name)


def named_in(header: Sequence[str], mapping: Columns) -> int:
    """How many of the actions and the rewards a row of a table names."""
    search = _Search(header[:MAX_COLUMNS])
    usual = {"actions": search.prefixed("actions"), "rewards": search.first_of(NAMES["rewards"])}
    count = 0
    for role, found in usual.items():
        wanted = (*mapping.get(role, ()), *mapping.get(f"previous_{role}", ()))
        count += bool(found or any(search.matching(role, name) for name in wanted))
    return count


def of_table(header: Sequence[str], mapping: Columns, dated: Sequence[int] = ()) -> Roles:
    """The roles of a table's columns, of which those at the places `dated` hold dates."""
    search = _Search(header)
    search.take_stated(mapping, "column")
    search.take_named(plural_first=False)
    for role in PREFIXES:
        search.take(role, search.prefixed(role))
    if "observations" in search.roles.places:
        search.take_tentative(words_too=True)
    elif "observations" not in search.roles.absent:
        search.take_remaining()
    # pandas gives an index of dates no name.
    index = [place for place in dated if is_bookkeeping(header[place])]
    if "step" not in search.roles.places and search.take("time", search.free(index[:1])):
        search.roles.tentative.add("time")
    return search.finish("column")


def of_arrays(header: Sequence[str], mapping: Columns) -> Roles:
    search = _Search(header)
    search.take_stated(mapping, "array")
    search.take_named(plural_first=True)
    for role, prefixes in PREFIXES.items():
        search.take(role, search.first_of(prefixes) or search.prefixed(role))
    if "terminals" not in search.roles.places and "obs" in header:
        # The replay buffers of Spinning Up.
        search.take("next_observations", search.first_of(["obs2"]))
    search.take("costs", search.first_of(["costs"]))
    search.take_tentative(words_too=True)
    search.refuse_misspelt()
    found = search.roles
    # Files of arrays carry extras of any shape, under any name.
    extras = {"episode", "step", "last"} | ({"done"} if "terminals" in found.places else set())
    found.tentative |= (extras & found.places.keys()) - found.stated
    return search.finish("array")


class _Search:
    """Gives out roles one after another, each from the columns that have none yet."""

    def __init__(self, header: Sequence[str]) -> None:
        if len(header) > MAX_COLUMNS:
            raise InputError(TOO_WIDE)
        self.roles, self._keys = Roles(header), [key_of(name) for name in header]
        self._free = dict(enumerate(self._keys))

    def take(self, role: str, found: dict[int, str]) -> bool:
        if not found or role in self.roles.places:
            return False
        self.roles.places[role] = found
        if self._keys[min(found)].startswith("prev") and role in ("actions", "rewards"):
            self.roles.late.add(role)
        for place in found:
            self._free.pop(place, None)
        return True

    def free(self, places: Sequence[int]) -> dict[int, str]:
        return {place: "" for place in places if place in self._free}

    def first_of(self, spellings: Sequence[str]) -> dict[int, str]:
        present = next((name for name in spellings if name in self._free.values()), None)
        return {place: "" for place, key in self._free.items() if key == present}

    def matching(self, role: str, name: str) -> list[int]:
        """The columns that a name of the mapping stands for."""
        key, keys = key_of(name), list(enumerate(self._keys))
        if not name.endswith("*"):
            exact = [place for place, own in keys if own == key]
            # A vector may have been spread over numbered columns.
            return exact or [place for place, own in keys if re.fullmatch(rf"{key}_\d+", own)]
        if role == "observations":
            keys = [(place, own) for place, own in keys if not _NEXT.search(own)]
        if not key or name[-2].isalnum():
            return [place for place, own in keys if own.startswith(key)]
        # obs_* does not stand for obstacles, and for obs1 only where there is no obs_1.
        exact = [place for place, own in keys if own.startswith(f"{key}_")]
        return exact or [place for place, own in keys if re.fullmatch(rf"{key}\d*", own)]

    def take_stated(self, mapping: Columns, noun: str) -> None:
        """One mapping serves all the datasets of a job, so a role may be absent from this one."""
        for role in (role for role in mapping if role not in PLANT_ROLES):
            missing = [name for name in mapping[role] if not self.matching(role, name)]
            if role == "ignore" or not missing:
                self._take_stated(role, mapping[role])
                continue
            remedy = (
                suggestion(key_of(missing[0]), self._keys)
                or f" It has {listed(self.roles.header)}."
            )
            lack = (
                f"It has no column '{missing[0]}' for {role}.{remedy}" if noun == "column" else ""
            )
            if lack and len(missing) < len(mapping[role]):
                raise InputError(lack)
            self.roles.absent[role] = lack
        self._reserve_described(mapping)

    def _take_stated(self, stated: str, wanted: Sequence[str]) -> None:
        role = stated.removeprefix("previous_")
        found: dict[int, str] = {}
        for name in wanted:
            places = self.matching(role, name)
            keys = {place: self._keys[place] for place in places}
            found |= _in_order({p: _within(role, key) or key for p, key in keys.items()})
        # A date and a time of day make one step.
        if role not in _SEVERAL and len(found) > 1 + (role == "step"):
            raise InputError(f"--columns gives {len(found)} columns for {stated}. Name one.")
        if role in self.roles.stated:
            raise InputError(f"--columns gives both {role} and previous_{role}. Give one.")
        self.roles.stated.add(role)
        self.roles.late |= {role} - {stated}
        if role == "ignore":
            self.roles.ignored = set(found)
        else:
            self.roles.places[role] = found
        for place in found:
            # A flag can mark both an end and a final row, and a cost can be observed too.
            observed = _within("observations", self._keys[place]) is not None
            if role != "final" and not (role == "costs" and observed):
                self._free.pop(place, None)

    def _reserve_described(self, mapping: Columns) -> None:
        """Keeps disturbances, set-points and cyclic columns from any role but observation."""
        wanted = list(mapping.get("disturbances", ()))
        for entry in mapping.get("setpoints", ()):
            # A historian's tags may have colons of their own.
            cuts = ((entry[:at], entry[at + 1 :]) for at, own in enumerate(entry) if own == ":")
            wanted += next((cut for cut in cuts if all(map(self._observed, cut))), ())
        wanted += [entry.rpartition(":")[0] for entry in mapping.get("cyclic", ())]
        for place in (place for name in wanted for place in self._observed(name)):
            key = self._keys[place]
            if place in self.roles.places.get("actions", ()):
                raise InputError(
                    f"--columns makes '{self.roles.header[place]}' both an action and a "
                    "disturbance, set-point or cyclic observation. Give it one role."
                )
            self.roles.described[place] = _within("observations", key) or key
            if _within("observations", key) is None:
                self._free.pop(place, None)

    def _observed(self, name: str) -> list[int]:
        return self.matching("observations", name) if key_of(name) else []

    def take_named(self, plural_first: bool) -> None:
        # TorchRL keeps a step's outcome under 'next', and the flags of the step before beside it.
        nested = "next_reward" in self._keys and "reward" not in self._keys
        for role, spellings in NAMES.items():
            ranked = sorted(spellings, key=lambda name: not (plural_first and name.endswith("s")))
            ranked.sort(key=lambda name: name.startswith("prev"))
            ranked.sort(key=lambda name: not (nested and name.startswith("next_")))
            self.take(role, self.first_of(ranked))

    def take_tentative(self, words_too: bool) -> None:
        """Without `words_too`, an everyday word such as `discount` is left to be an observation."""
        for role, spellings in TENTATIVE_NAMES.items():
            places = {key.replace("_", ""): place for place, key in self._free.items()}
            present = [
                places[name.replace("_", "")]
                for name in (*NAMES.get(role, ()), *spellings)
                if name.replace("_", "") in places
                and (is_bookkeeping(name) if role == "time" else "_" in name) | words_too
            ]
            if role == "time" and [self._keys[place] for place in present] == ["time", "date"]:
                present.reverse()
            elif role != "env":
                present = present[:1]
            if self.take(role, dict.fromkeys(present, "")):
                self.roles.tentative.add(role)

    def take_remaining(self) -> None:
        self.take_tentative(words_too=False)
        final = self.roles.places.get("final", ())
        rest = {
            place: key
            for place, key in self._free.items()
            if not (_NEXT.search(key) or _BOOKKEEPING.fullmatch(key) or place in final)
        }
        rest |= {place: self._keys[place] for place in self.roles.described}
        self.roles.remaining = self.take("observations", dict(sorted(rest.items())))

    def prefixed(self, role: str) -> dict[int, str]:
        now = {place: key for place, key in self._free.items() if not _NEXT.search(key)}
        for prefix in PREFIXES[role]:
            found = {p: rest for p, key in now.items() if (rest := _rest(prefix, key)) is not None}
            if role == "actions":
                found = {p: rest for p, rest in found.items() if not _NOT_AN_ACTION.fullmatch(rest)}
            if bare := [place for place, rest in found.items() if not rest]:
                return dict.fromkeys(bare, "")
            if found:
                return _in_order(found)
        return {}

    def refuse_misspelt(self) -> None:
        """Passing over a misspelt flag would join episodes without a word."""
        spare = {key: place for place, key in self._free.items()}
        for role in (*REQUIRED, "rewards", "terminals", "timeouts", "next_observations"):
            close = get_close_matches(role, list(spare), n=1, cutoff=0.85)
            known = close and _NEXT.search(close[0]) and _twin(close[0]) == ""
            if close and not known and role not in self.roles.places:
                name = self.roles.header[spare[close[0]]]
                raise InputError(f"There is an array '{name}'. Rename it to '{role}'.")

    def finish(self, noun: str) -> Roles:
        places, header = self.roles.places, self.roles.header
        for role in REQUIRED:
            if role not in places:
                long = noun == "column" and "value" in self._keys
                hint = (
                    " For a row for each tag and time, pass --tags TIME,TAG,VALUE." if long else ""
                )
                raise InputError(
                    (self.roles.absent.get(role) or _missing(role, header, noun)) + hint
                )
        for place, name in self.roles.described.items():
            places["observations"].setdefault(place, name)
        self._pair_next_observations()
        counts = Counter(self._keys if noun == "column" else ())
        for role in (role for role in places if role not in self.roles.tentative):
            repeats = Counter(places[role].values())
            for place, name in places[role].items():
                if repeats[name] > 1 or counts[self._keys[place]] > 1:
                    raise InputError(
                        f"Two {noun}s are named '{header[place]}'. Remove or rename one."
                    )
        outcomes = places["actions"].keys() | places.get("rewards", {}).keys()
        if twice := [header[place] for place in places["observations"] if place in outcomes]:
            self.roles.warnings.append(
                f"These {noun}s are observations and also the action or reward that follows "
                f"them: {listed(twice)}. Check --columns."
            )
        return self.roles

    def _pair_next_observations(self) -> None:
        """Finds each observation's twin, as next_obs_0, obs_next_0 and obs_0_next are obs_0's."""
        places, seen = self.roles.places, self.roles.places["observations"]
        given = places.get("next_observations")
        following = {p: self._keys[p] for p in given or self._free if _NEXT.search(self._keys[p])}
        twins = {_twin(key): place for place, key in following.items()}
        # With both next_obs and next_state, obs takes the first and state the second.
        exact = {_without_next(key): place for place, key in following.items()}
        found = [exact.get(self._keys[place], twins.get(name)) for place, name in seen.items()]
        paired = {p: name for p, name in zip(found, seen.values(), strict=True) if p is not None}
        if len(paired) == len(seen) == len(given or seen):
            places["next_observations"] = paired
        elif given:
            places["next_observations"] = self._by_endings(seen, given)
        elif paired:
            lacking = self.roles.header[list(seen)[found.index(None) if None in found else 0]]
            raise InputError(
                f"It has next observations, but none for '{lacking}'. Add that column, or "
                "choose the observations with --columns."
            )

    def _by_endings(self, seen: dict[int, str], given: dict[int, str]) -> dict[int, str]:
        """In the order of the observations, if their names differ only in the first word."""
        endings = [self._keys[place].partition("_")[2] for place in seen]
        places = {self._keys[place].partition("_")[2]: place for place in given}
        if len(places) < len(given) or sorted(places) != sorted(endings):
            return given
        return {places[ending]: given[places[ending]] for ending in endings}


def _missing(role: str, header: Sequence[str], noun: str) -> str:
    lack = f"No column is named as {role}" if noun == "column" else f"There is no '{role}' array"
    return (
        f"{lack}; it has {listed([name for name in header if name]) or 'none at all'}. "
        f"Say which with --columns '{role}=NAME', or rename it."
    )


def _without_next(key: str) -> str:
    return plain(_NEXT.sub("_", key, count=1))


def _twin(key: str) -> str:
    """The name, within its role, of the observation that this one follows."""
    bare = _without_next(key)
    return bare if (rest := _within("observations", bare)) is None else rest


def _rest(prefix: str, key: str) -> str | None:
    """What follows a prefix. A single letter counts as one only before a number."""
    match = re.fullmatch(rf"{prefix}(?:_?(\d+)|_(.+))?", key)
    if match is None or (len(prefix) == 1 and match[2]):
        return None
    return match[1] or match[2] or ""


def _within(role: str, key: str) -> str | None:
    rests = (_rest(prefix, key) for prefix in PREFIXES.get(role, ()))
    return next((rest for rest in rests if rest is not None), None)


def _in_order(found: dict[int, str]) -> dict[int, str]:
    """Numbered columns go by number, since an export may put obs_10 before obs_2."""
    if not all(name.isdecimal() and len(name) < 10 for name in found.values()):
        return found
    return dict(sorted(found.items(), key=lambda item: int(item[1])))

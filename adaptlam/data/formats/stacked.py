"""Arrays with two leading axes: (steps, environments) or padded (episodes, steps)."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adaptlam.data import checks
from adaptlam.data.episodes.flags import ENDING
from adaptlam.data.episodes.log import OBSERVED, Column, Log
from adaptlam.data.roles import Roles
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

Reader = Callable[[str], list[Column]]
_LENGTHS = ("lengths", "episode_lengths", "seq_lens")


def number(arrays: Mapping[str, Any], key: str) -> int | None:
    """The value of an entry that is one whole number."""
    with suppress(InputError):
        if key in arrays and (value := np.asarray(arrays[key])).size == 1:
            return int(value.item()) if value.dtype.kind in "biu" else None
    return None


def find(roles: Roles, read: Reader, arrays: Mapping[str, Any]) -> "Stack | None":
    """The stack, if the arrays all have a second leading axis."""
    if not (scalar := next((role for role in ("rewards", *ENDING) if role in roles.places), None)):
        return None
    rewards, actions, seen = (read(role)[0].values for role in (scalar, "actions", OBSERVED[0]))
    if rewards.ndim < 2 or rewards.shape[2:] not in ((), (1,)):
        return None
    shape = rewards.shape[:2]
    flags = [role for role in ENDING if role in roles.places and role not in roles.tentative]
    if any(read(role)[0].values.shape[:2] != shape for role in ("actions", *flags)):
        return None
    # Rewards `[N, 1]` are a column, unless Stable-Baselines3 wrote them for one environment.
    if shape[1] == 1 and ("terminals" in roles.places or min(actions.ndim, seen.ndim) < 3):
        return None
    if seen.shape[:2] not in (shape, (shape[0] + 1, shape[1]), (shape[0], shape[1] + 1)):
        return None
    return Stack(roles, read, arrays, (shape[0], shape[1]))


@dataclass
class Stack:
    roles: Roles
    read: Reader
    arrays: Mapping[str, Any]
    shape: tuple[int, int]
    warnings: list[str] = field(default_factory=list)

    def as_log(self, settings: ReadSettings) -> Log:
        """With the steps of one environment or episode after those of the other."""
        axis = self._time_axis()
        steps, count = self._steps(axis), self.shape[1 - axis]
        final_too = self.read(OBSERVED[0])[0].values.shape[axis] > self.shape[axis]
        if final_too:
            self.roles.places[OBSERVED[1]] = self.roles.places[OBSERVED[0]]
        derived = self._padding(axis)

        def read(role: str) -> list[Column]:
            ahead = final_too and role == OBSERVED[1]
            found = []
            for title, name, values in derived.get(role) or self.read(role):
                if values.shape[:2] != self.shape and not (final_too and role in OBSERVED):
                    raise InputError(
                        f"'{title}' has shape {values.shape}, but the rewards have {self.shape}. "
                        "Give every array the same two leading axes."
                    )
                rows = values.swapaxes(0, 1 - axis)[:, steps + ahead]
                rows = rows.reshape(count * len(steps), *values.shape[2:])
                # Stable-Baselines3 gives a state id an axis of its own.
                is_id = role in OBSERVED and rows.shape[1:] == (1,) and rows.dtype.kind == "i"
                found.append(Column(title, name, rows[:, 0] if is_id and not name else rows))
            return found

        unit = ("environment", "episode")[axis]

        def where(row: int) -> str:
            return f"step {steps[row % len(steps)]} of {unit} {row // len(steps)}"

        layout = f"arrays of ({('steps, environments', 'episodes, steps')[axis]})"
        self.roles.places.pop("env", None)
        log = Log(layout, self.roles, read, where, settings, is_table=False)
        log["env"], log.preallocated = np.repeat(np.arange(count), len(steps)), True
        log.rules.append(f"Time runs along axis {axis}, and each {unit} is read by itself.")
        log.warnings += self.warnings
        return log

    def _steps(self, axis: int) -> np.ndarray:
        """The places on the time axis in order. A ring buffer says where it will write next."""
        steps, place = np.arange(self.shape[axis]), number(self.arrays, "pos")
        if axis != 0 or place is None or not 0 <= place < len(steps):
            return steps
        if (full := number(self.arrays, "full")) == 0 and place > 0:
            return steps[:place]
        return np.roll(steps, -place) if full else steps

    def _lengths(self) -> Column | None:
        title = next((key for key in _LENGTHS if key in self.arrays), None)
        return Column(title, "", checks.column(title, self.arrays[title])) if title else None

    def _padding(self, axis: int) -> dict[str, list[Column]]:
        """Gives the role 'valid' to a list of lengths, or to a mask that ends each episode."""
        places = self.roles.places
        if self._mask_axis() == axis:
            places["valid"] = places.pop("mask")
            self.roles.tentative.discard("mask")
        lengths = self._lengths()
        if "valid" in places or not lengths or len(lengths.values) != self.shape[1 - axis]:
            return {}
        places["valid"] = {self.roles.header.index(lengths.title): ""}
        valid = np.arange(self.shape[axis]) < lengths.values[:, None]
        return {"valid": [Column(lengths.title, "", valid.swapaxes(0, 1 - axis))]}

    def _flags(self, role: str) -> np.ndarray | None:
        with suppress(InputError):
            if role in self.roles.places:
                values = self.read(role)[0].values
                if values.shape in (self.shape, (*self.shape, 1)):
                    return values.reshape(self.shape) == 1
        return None

    def _mask_axis(self) -> int | None:
        """The axis along which a mask is set up to some place, and not after."""
        if (mask := self._flags("mask")) is None or mask.all():
            return None
        for axis in (1, 0):
            own = mask.swapaxes(0, 1 - axis)
            # One that is 0 on last steps alone may as well mean 'not done'.
            lasting = not own[:, :-1].all() or self.roles.titles("mask") != ("masks",)
            if own[:, 0].all() and (own[:, 1:] <= own[:, :-1]).all() and lasting:
                return axis
        return None

    def _time_axis(self) -> int:
        seen = self.read(OBSERVED[0])[0].values
        for axis in (0, 1):
            if seen.shape[axis] > self.shape[axis] or self.shape[1 - axis] == 1:
                return axis
        if OBSERVED[1] in self.roles.places:
            following = self.read(OBSERVED[1])[0].values
            if following.shape == seen.shape:
                shares = [_share_continued(seen, following, axis) for axis in (0, 1)]
                if shares[0] != shares[1]:
                    return int(np.argmax(shares))
        if (masked := self._mask_axis()) is not None:
            return masked
        if (lengths := self._lengths()) and self.shape.count(len(lengths.values)) == 1:
            return 1 - self.shape.index(len(lengths.values))
        ends = np.zeros(self.shape, bool)
        for flags in map(self._flags, ENDING):
            ends |= False if flags is None else flags
        # A time limit or the end of the recording flags every environment or episode at once.
        at_once = [ends.all(axis=1 - axis).any() for axis in (0, 1)]
        if at_once[0] != at_once[1]:
            return int(at_once[1])
        axis = int(np.argmin([_mean_move(seen, axis) for axis in (0, 1)]))
        self.warnings.append(
            f"The arrays have two leading axes, {self.shape}, and time was taken to run along axis "
            f"{axis}, where the observations change less. Add 'next_observations' to be sure."
        )
        return axis


def _share_continued(seen: np.ndarray, following: np.ndarray, axis: int) -> float:
    """Of the rows that are not padding, those whose next observation follows along `axis`."""
    seen, following = (np.moveaxis(own, axis, 0)[:256, :256] for own in (seen, following))
    features = tuple(range(2, seen.ndim))
    filled = np.nan_to_num(following[:-1]).any(axis=features)
    return float(
        ((following[:-1] == seen[1:]).all(axis=features) & filled).sum() / (filled.sum() + 1)
    )


def _mean_move(seen: np.ndarray, axis: int) -> float:
    corner = np.nan_to_num(seen[:64, :64].astype(np.float64), posinf=0, neginf=0)
    spread = corner.std(axis=(0, 1))
    return float(np.mean(np.abs(np.diff(corner, axis=axis)) / np.where(spread > 0, spread, 1)))

"""A dataset's rows by role, while they are being made into transitions."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from adaptlam.data import checks, error_codes, names
from adaptlam.data.roles import MAX_COLUMNS, Roles, is_bookkeeping, key_of
from adaptlam.data.transitions import Interpretation
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

OBSERVED = ("observations", "next_observations")
MEASURED = (*OBSERVED, "actions", "rewards", "costs")
FLAGS = ("terminals", "timeouts", "done", "last", "first", "final", "valid", "mask")
LABELS, TIMES = ("episode", "env"), ("step", "time")
BAD_READINGS = "Fill it in, or pass --bad-readings drop or hold."
# The values that a role may hold, other than blanks.
_ALLOWED = dict.fromkeys(FLAGS, (0, 1)) | {"step_type": (0, 1, 2)}


class UnreadableDate(InputError):
    """No reason to give up a column of dates: without it, the rows might run backwards."""


class Column(NamedTuple):
    title: str
    """As the file names it."""
    name: str
    """Within its role; empty for a role's only column."""
    values: np.ndarray
    """`[N, ...]`, with NaN or NaT in blank cells. Ids are integers from 0."""


class Log:
    """Arrays `[N, ...]` by role. Sorting or dropping rows applies to all of them.

    Besides the roles, `log[...]` holds what has been worked out for each row:

    seconds    its time
    row        its place in the file
    cut        padding or the end of a stored episode follows it
    flagged    a flag says that its episode ends here
    boundary   ids, steps or first flags say so
    run        a label that it shares with the rows that may follow it
    unknown    nothing says which observation followed it
    gap        steps are missing after it
    position   its place in the order in which the episodes are given back
    terminated the task ended here
    ends       its episode ends here, for whatever reason
    """

    def __init__(
        self,
        layout: str,
        roles: Roles,
        read: Callable[[str], list[Column]],
        where: Callable[[int], str],
        settings: ReadSettings,
        is_table: bool = True,
        one_hot: names.Choices | None = None,
    ) -> None:
        """`read` gives a role's columns, and `where` a row as the user would look it up."""
        self.layout, self.roles, self._where, self.is_table = layout, roles, where, is_table
        self.settings, self._one_hot = settings, one_hot
        self.period: float | None = None
        self.interval: float | None = None
        self.not_read: list[str] = []
        """What the file has beside the header's names."""
        self.preallocated = False
        """It is a buffer of a fixed size, whose end may be unused."""
        self.warnings: list[str] = []
        self.rules: list[str] = []
        self.terminal_rule = ""
        self.dropped: dict[str, int] = {}
        self.names: dict[str, names.Names] = {}
        self._arrays: dict[str, np.ndarray] = {}
        self._titles: dict[str, list[str]] = {}
        for role in sorted(roles.places, key=lambda role: role != OBSERVED[0]):
            try:
                self._add(role, read(role))
            except InputError as error:
                if role not in roles.tentative or isinstance(error, UnreadableDate):
                    raise
                if role in TIMES and is_table:
                    self.warnings.append(f"The rows were taken in the file's order. {error}")
                self.give_up(role)
        self["row"] = np.arange(len(self))
        self.has_rewards = "rewards" in self
        if not self.has_rewards:
            self["rewards"] = np.zeros(len(self), np.float32)

    def _add(self, role: str, columns: list[Column]) -> None:
        lengths = (
            {self.roles.titles("observations")[0]: self["observations"]} if self._arrays else {}
        )
        checks.same_length(**lengths | {column.title: column.values for column in columns})
        sizes = ((column.title, min(column.values[0].size, MAX_COLUMNS)) for column in columns)
        self._titles[role] = [own for title, size in sizes for own in names.elements(title, size)]
        if role in (*OBSERVED, "actions"):
            self[role], self.names[role] = _side_by_side(
                columns, self._one_hot if role in OBSERVED else None
            )
            if role == OBSERVED[0]:
                self.warnings += [
                    own for c in columns for own in error_codes.lost_digits(c.title, c.values)
                ][:3]
            if role == "actions" and all(column.values.dtype.kind != "f" for column in columns):
                # Several integer columns may be choices or amounts, which calls for a warning.
                whole = [column.values.reshape(len(self), -1) for column in columns]
                self[role] = np.hstack(whole) if len(whole) > 1 else columns[0].values
            return
        for title, _, values in columns:
            if values.size != len(values):
                raise InputError(
                    f"'{title}' has shape {values.shape}. Give one number per transition."
                )
        parts = [column.values.reshape(-1) for column in columns]
        if role in _ALLOWED:
            for column, part in zip(columns, parts, strict=True):
                if (wrong := ~np.isin(part, _ALLOWED[role]) & (part == part)).any():
                    fault = f"{part[wrong.argmax()]:g} in {self._where(int(wrong.argmax()))}"
                    raise InputError(f"'{column.title}' has {fault}. Flags must be 0 or 1.")
        if role in FLAGS and (parts[0] == 1).any() and not (parts[0] == 0).any():
            # Such a flag is written only where it is set.
            parts[0] = parts[0] == 1
        if role == "not_done" and ((parts[0] < 0) | (parts[0] > 1)).any():
            raise InputError(f"'{columns[0].title}' is not between 0 and 1. Mend it.")
        if len(parts) == 1:
            self[role] = parts[0]
        else:
            self[role] = combined(*parts) if role in LABELS else np.fmax.reduce(parts)

    def __len__(self) -> int:
        return len(self["observations"])

    def __contains__(self, key: str) -> bool:
        return key in self._arrays

    def __getitem__(self, key: str) -> np.ndarray:
        return self._arrays[key]

    def __setitem__(self, key: str, values: np.ndarray) -> None:
        self._arrays[key] = values

    def get(self, key: str) -> np.ndarray | None:
        return self._arrays.get(key)

    def flag(self, key: str) -> np.ndarray:
        """Where it is 1; nowhere if the log lacks it."""
        return self[key] == 1 if key in self else np.zeros(len(self), bool)

    def blank(self, role: str) -> np.ndarray:
        """The rows whose every value of this role is blank."""
        return (self[role] != self[role]).reshape(len(self), -1).all(axis=1)

    def zero(self, role: str) -> np.ndarray:
        """The rows whose every value of this role is 0 or blank."""
        values = self[role].reshape(len(self), -1)
        return ((values == 0) | (values != values)).all(axis=1)

    def groups(self) -> np.ndarray:
        """A label `[N]` for each combination of environment and episode id."""
        labels = [self[role] for role in ("env", "episode") if role in self]
        return combined(*labels) if labels else np.zeros(len(self), np.int64)

    def title(self, role: str) -> str:
        """The role's columns for a message, as --columns takes them."""
        titles = self.roles.titles(role)
        if len(titles) > 3 and len(stems := {own.rstrip("0123456789") for own in titles}) == 1:
            return f"{stems.pop()}*"
        return names.listed(titles).replace(", ", ",") or "NAME"

    def key(self, role: str) -> str:
        return key_of(self.roles.titles(role)[0]) if role in self.roles.places else ""

    def has_column(self, *keys: str) -> bool:
        """Whether the file has one of these names, with or without a role."""
        return not set(keys).isdisjoint(map(key_of, self.roles.header))

    def where(self, row: int | np.integer) -> str:
        return self._where(int(self["row"][row]))

    def give_up(self, role: str) -> None:
        """Its columns turn out not to play that role."""
        self._arrays.pop(role, None)
        self.roles.places.pop(role, None)

    def reassign(self, role: str, new: str) -> None:
        self[new], self.roles.places[new] = self[role], self.roles.places[role]
        self._titles[new] = self._titles[role]
        self.roles.tentative |= {new} if role in self.roles.tentative else set()
        self.give_up(role)

    def take(self, rows: np.ndarray) -> None:
        if not np.array_equal(rows, np.arange(len(self))):
            self._arrays = {key: values[rows] for key, values in self._arrays.items()}

    def drop(self, rows: np.ndarray, reason: str) -> None:
        """Drops the rows of a mask. An episode's end moves to the row before a dropped one."""
        if not rows.any():
            return
        if rows.all():
            raise InputError(f"Every row is {reason}, so it has no transitions. Check --columns.")
        for key in ("boundary", "ends"):
            if key in self:
                self[key] = self[key] | np.append(rows[1:], True)
        self.dropped[reason] = self.dropped.get(reason, 0) + int(rows.sum())
        self.take(np.flatnonzero(~rows))

    def refuse_blanks(self, role: str, excused: np.ndarray | None = None, hint: str = "") -> None:
        if role not in self or self[role].dtype.kind not in "fmM":
            return
        blank = np.isnan(self[role].reshape(len(self), -1))
        if excused is not None:
            blank[excused] = False
        if blank.any():
            row, column = np.argwhere(blank)[0]
            fault = "a blank or NaN" if self.is_table else "NaN"
            remedy = BAD_READINGS if role in MEASURED else "Fill it in, or remove the row."
            self.refuse(role, row, column, fault, remedy + hint)

    def refuse(self, role: str, row: int, column: int, fault: str, remedy: str) -> NoReturn:
        title = self.column_title(role, column)
        raise InputError(f"'{title}' has {fault} in {self.where(row)}. {remedy}")

    def column_title(self, role: str, column: int) -> str:
        """With its place, as in `obs[2]`, if the file holds several values under one name."""
        titles = self._titles[role]
        return titles[min(column, len(titles) - 1)]

    def titles(self, role: str) -> tuple[str, ...]:
        """Of each value in a row. A plain array says nothing of its columns."""
        named = self.is_table or self.names[role]
        whole = len(self._titles[role]) == self[role][0].size and self[role].ndim < 3
        return tuple(self._titles[role]) if named and whole else ()

    def left_out(self) -> list[str]:
        used = set(self.roles.used)
        return [
            name for place, name in enumerate(self.roles.header) if name and place not in used
        ] + self.not_read

    @property
    def is_continuous(self) -> bool:
        """It is a plant's record over time, in which nothing marks episodes."""
        marks = self.roles.places.keys() & {*FLAGS, *LABELS, "not_done"}
        return not marks and ("seconds" in self or self.interval is not None)

    def all_warnings(self) -> list[str]:
        notes = []
        if self.roles.remaining and not self.is_continuous:
            notes.append(
                "No column is named as an observation, so the remaining ones were taken: "
                f"{names.listed(self.roles.titles('observations'))}. --columns chooses others."
            )
        ignored = {*(self.roles.header[place] for place in self.roles.ignored), *self.not_read}
        unused = [n for n in self.left_out() if n not in ignored and not is_bookkeeping(n)]
        if self.roles.remaining and "env" in self.roles.tentative:
            notes.append(
                f"These tell systems apart, and are not observations: {self.title('env')}."
            )
        # A historian has many tags, and the user has chosen among them.
        chosen = self.is_continuous and "observations" in self.roles.stated
        if unused and self.is_table and not chosen:
            notes.append(f"These columns were not used: {names.listed(unused)}.")
        return [*self.roles.warnings, *notes, *self.warnings]

    def interpretation(self) -> Interpretation:
        def shown(role: str) -> str:
            return f"previous_{role}" if role in self.roles.late else role

        known = (*MEASURED, *FLAGS, "not_done", "step_type", *LABELS, *TIMES, "controller")
        present = [role for role in known if role in self.roles.places]
        return Interpretation(
            layout=self.layout,
            roles={shown(role): self.roles.titles(role) for role in present},
            left_out=tuple(self.left_out()),
            episodes=tuple(self.rules),
            terminals=self.terminal_rule,
            dropped=self.dropped,
            stated=tuple(
                r for r in self.settings.columns if r.removeprefix("previous_") in self.roles.stated
            ),
            absent=self.roles.absent,
            interval=self.interval,
        )


def combined(*labels: np.ndarray) -> np.ndarray:
    """One label `[N]` for each combination, in the order of the first and then the next."""
    result = labels[0]
    for more in labels[1:]:
        outer, inner = (np.unique(own, return_inverse=True)[1] for own in (result, more))
        result = outer * (inner.max() + 1) + inner
    return result


def counted(rows: np.ndarray, noun: str) -> str:
    """How many of a mask are set, as in '1 place' or '1,200 places'."""
    count = int(np.count_nonzero(rows))
    return f"{count:,} {noun}{'s' * (count != 1)}"


def located(parts: Sequence[str], lengths: Iterable[int]) -> Callable[[int], str]:
    """Names a row by its place in one of these files or episodes, which follow each other."""
    starts = np.cumsum([0, *lengths])

    def where(row: int) -> str:
        part = int(np.searchsorted(starts, row, "right")) - 1
        return f"row {row - starts[part]} of {parts[part]}"

    return where


def starts_of(ends: np.ndarray) -> np.ndarray:
    """The first rows of episodes, from their last."""
    return np.append(True, ends[:-1])


def _side_by_side(
    columns: Sequence[Column], one_hot: names.Choices | None
) -> tuple[np.ndarray, names.Names]:
    """A role's columns as one array. A single unnamed one keeps its shape, as an image must."""
    if len(columns) == 1 and not one_hot and (not columns[0].name or columns[0].values.ndim == 1):
        return columns[0].values, (columns[0].name,) * bool(columns[0].name)
    # A value too large for float32 is refused later, as infinite.
    with np.errstate(over="ignore"):
        return names.flatten({column.name: column.values for column in columns}, one_hot)

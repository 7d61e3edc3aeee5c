"""A reward's or a cost's formula over a plant's columns, evaluated on arrays or on tensors."""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, reduce
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from adaptlam.data.lookup import column_named
from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.formula import Column, Operation, Term, columns, parse, summands

PIECE = 65_536
# A comparison's slope is spread over this share of the spread of what it compares.
SOFTNESS = 0.25
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"**": operator.pow, "%": operator.mod, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne},
    "and": lambda a, b: (a != 0) & (b != 0),
    "or": lambda a, b: (a != 0) | (b != 0),
}


class Steps(NamedTuple):
    """N steps, as `[N, columns]` in float64. An episode's first step is its own previous one."""

    observations: Any
    actions: Any
    next_observations: Any
    previous_observations: Any
    previous_actions: Any


class Formula:
    def __init__(self, role: str, text: str, layout: Layout) -> None:
        """`role` is what messages call it."""
        self._role, self._term = role, parse(text)
        self._places = {column: self._place(column, layout) for column in columns(self._term)}

    def uses(self, when: str) -> bool:
        """Whether it has a column of the `next`, or of the `previous`, step."""
        return any(column.when == when for column in self._places)

    def __call__(self, steps: Steps, library: ModuleType = np) -> Any:
        """`[N]`. `library` is NumPy or PyTorch, whichever holds the steps."""
        with np.errstate(all="ignore"):
            found = self._value(self._term, steps, library)
            if not (finite := abs(found) <= np.finfo(np.float32).max).all():
                row = int((1 * finite).argmin())
                raise self._fault(Steps(*(np.array([part[row].tolist()]) for part in steps)))
        return found

    def of_rows(self, data: Transitions) -> np.ndarray:
        """float32 `[N]`. A step whose next observation was not logged is taken to stay put."""
        found, before = np.empty(len(data), np.float32), data.history
        following = np.where(data.next_known, data.next_frame_index, data.frame_index)
        for start in range(0, len(data), PIECE):
            rows = slice(start, start + PIECE)
            last = before.places[rows] - (before.elapsed[before.places[rows]] > 0)
            now = data.frames[data.frame_index[rows]], data.actions[rows]
            parts = *now, data.frames[following[rows]], before.observations[last]
            found[rows] = self(steps_of(*parts, before.actions[last]))
        return found

    def _place(self, column: Column, layout: Layout) -> tuple[int, int]:
        """Its part of `Steps`, and its place in that."""
        try:
            kind, place = column_named(column.name, layout)
        except InputError as error:
            bare = re.sub(r"^(next|prev(ious)?)_", "", column.name)
            hint = f" Write next.{bare} or previous.{bare}." if bare != column.name else ""
            raise InputError(f"The {self._role} has {column.text}. {error}{hint}") from None
        if (part := "_".join(filter(None, (column.when, f"{kind}s")))) not in Steps._fields:
            raise InputError(
                f"The {self._role} has {column.text}, but a step does not know the next action. "
                "Use the action and its previous value."
            )
        return Steps._fields.index(part), place

    def _value(self, term: Term, steps: Steps, library: ModuleType) -> Any:
        if isinstance(term, Column):
            part, place = self._places[term]
            return steps[part][:, place]
        ones = library.ones_like(steps.actions[:, 0])
        if not isinstance(term, Operation):
            return term * ones
        values = []
        for argument in term.arguments:
            values.append(self._value(argument, steps, library))
        match term.name:
            case "min" | "max":
                return reduce(getattr(library, f"{term.name}imum"), values)
            case "where":
                jump = library.nan_to_num(values[1] - values[2], nan=0, posinf=0, neginf=0)
                return _sloped(library.where(values[0] != 0, *values[1:]), values[0], jump)
            case "not":
                return _sloped(ones * (values[0] == 0), values[0], -ones)
            case "<" | "<=" | ">" | ">=" as name:
                exact, gap = ones * _BINARY[name](*values), values[0] - values[1]
                if not getattr(gap, "requires_grad", False):
                    return exact
                gap = gap / (SOFTNESS * gap.detach().std().clamp(min=1e-30))
                return _sloped(exact, gap / (2 + 2 * abs(gap)), ones if ">" in name else -ones)
            case "and":
                return _sloped(
                    ones * reduce(_BINARY["and"], values), reduce(operator.mul, values), ones
                )
            case "or":
                return _sloped(ones * reduce(_BINARY["or"], values), sum(values), ones)
            case name if name in _BINARY:
                return ones * reduce(_BINARY[name], values)
            case name:
                return getattr(library, name)(*values)

    def _fault(self, step: Steps) -> InputError:
        """Points at the smallest part of the formula that is not finite in this one step."""

        def value(term: Term) -> float:
            return float(self._value(term, step, np)[0])

        term = self._term
        while isinstance(term, Operation):
            parts = term.arguments
            if term.name == "where":
                parts = parts[1:2] if value(parts[0]) else parts[2:]
            if not (faulty := [part for part in parts if not np.isfinite(value(part))]):
                break
            term = faulty[0]
        given = ", ".join(dict.fromkeys(f"{c.text} = {value(c):g}" for c in columns(term)))
        return InputError(
            f"In the {self._role}, {getattr(term, 'text', term)} is {value(term):g}"
            f"{f' where {given}' if given else ''}. Keep it finite, with max, clip or where."
        )


def _sloped(exact: Any, smooth: Any, times: Any) -> Any:
    """The exact value of a jump, with the gradient of a smooth stand-in for learning to follow."""
    if not getattr(smooth, "requires_grad", False):
        return exact
    return exact + ((smooth - smooth.detach()) * times.detach()).nan_to_num()


def steps_of(*parts: np.ndarray) -> Steps:
    """From the fields of `Steps`, in the forms that datasets hold."""
    return Steps(*(part.reshape(len(part), -1).astype(np.float64) for part in parts))


@lru_cache(maxsize=16)
def formula_of(role: str, layout: Layout) -> Formula | None:
    """The layout's `reward` or `cost`, if it has one."""
    return Formula(role, text, layout) if (text := getattr(layout, role)) else None


def terms_of(layout: Layout) -> list[tuple[str, Formula]]:
    """The terms of its reward, as written and to evaluate. A reward of one term has none."""
    texts = summands(parse(layout.reward)) if layout.reward else []
    return [(text, Formula("reward", text, layout)) for text in texts] if texts[1:] else []


def with_formulas(data: Transitions, layout: Layout) -> Transitions:
    """With the rewards and costs that the layout's formulas give, in place of its own."""
    for role in ("reward", "cost"):
        if (formula := formula_of(role, layout)) is None:
            continue
        try:
            changes: dict[str, Any] = {f"{role}s": formula.of_rows(data)}
        except InputError as error:
            raise InputError(f"{data.name}: {error}") from None
        if formula.uses("next") and (unknown := np.count_nonzero(~data.next_known)):
            note = (
                f"{unknown:,} terminal steps have no next observation, so the {role} takes their "
                "own. If a trip should be charged for, log the observation that follows it."
            )
            changes["warnings"] = *data.warnings, note
        data = replace(data, has_rewards=data.has_rewards or role == "reward", **changes)
    return data

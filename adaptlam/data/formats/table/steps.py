"""From a table's rows to episodes: their order, their ends, and their last observations."""

from dataclasses import replace

import numpy as np

from adaptlam.data.formats import flat
from adaptlam.data.formats.table.cells import Sheet, side_by_side
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind

_FLAGS = ("terminals", "timeouts", "done")


def read(sheet: Sheet, action_kind: ActionKind | None) -> Transitions:
    present, warnings = sheet.roles.places, list(sheet.roles.warnings)
    rows, ends = _episodes(sheet, warnings)
    fields, names = {}, {}
    for role in (role for role in present if role not in ("episode", "step")):
        values, names[role] = side_by_side(sheet.values(role))
        fields[role] = values[rows]
    # A log may close each episode with a row that has an observation and no action.
    closing = np.all(_blank(fields["actions"]), axis=1) & ("next_observations" not in fields)
    for role, values in fields.items():
        _check_filled(sheet, role, values, rows, closing & (role != "observations"))
    terminals, ends = _flags(fields, ends, warnings)
    arrays = {role: values for role, values in fields.items() if role not in _FLAGS}
    arrays |= {"terminals": terminals, "timeouts": ends}
    if closing.any():
        arrays = _without_closing_rows(sheet, rows, arrays, closing)
    data = flat.read(arrays, action_kind)
    return replace(
        data,
        observation_names=names["observations"] if data.observation_kind == "vector" else (),
        action_names=names["actions"] if data.action_kind == "continuous" else (),
        warnings=(*warnings, *data.warnings),
    )


def _episodes(sheet: Sheet, warnings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The rows in episode order, and where the ids and step numbers show an end."""
    count, present = len(sheet.numbers), sheet.roles.places
    rows, ends = np.arange(count), np.zeros(count, bool)
    labels = {role: sheet.labels(role) for role in ("episode", "step") if role in present}
    for role, values in labels.items():
        if (blank := values == "" if values.dtype.kind == "U" else values != values).any():
            sheet.refuse(next(iter(present[role])), blank.argmax(), "a blank", "Fill it in.")
    steps = labels.get("step")
    if steps is not None and steps.dtype.kind not in "iuf":
        steps = None
    if steps is not None:
        _check_rising(sheet, steps, labels.get("episode", ends))
    if (ids := labels.get("episode")) is not None:
        _, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
        # Parallel environments log in turn. Words keep the order in which they first appear.
        rank = first[inverse] if ids.dtype.kind == "U" else inverse
        rows = np.lexsort((rows if steps is None else steps, rank))
        if steps is None and np.count_nonzero(np.diff(rank)) <= count / 2:
            # Ids that come in runs are not interleaved, even if one comes again.
            rows = np.arange(count)
        if steps is not None and ((np.diff(rank[rows]) == 0) & (np.diff(steps[rows]) == 0)).any():
            # Logs that were joined use their ids again.
            rows = np.arange(count)
            if len(twice := np.flatnonzero((np.diff(rank) == 0) & (np.diff(steps) == 0))):
                raise InputError(
                    f"The episode and step of {sheet.where(twice[0] + 1)} repeat those before. "
                    "Remove one of the two, or name the right columns with --columns."
                )
        ends[:-1] = np.diff(rank[rows]) != 0
    if steps is not None:
        moves = np.diff(steps[rows].astype(np.float64))
        ends[:-1] |= moves <= 0
        gaps = (moves > 1) & ~ends[:-1]
        if steps.dtype.kind in "iu" and gaps.any() and np.median(moves[~ends[:-1]]) == 1:
            ends[:-1] |= gaps
            warnings.append(
                f"Steps are missing in {gaps.sum():,} places, first after "
                f"{sheet.where(rows[gaps.argmax()])}; each was read as a time-out."
            )
    return rows, ends


def _check_rising(sheet: Sheet, steps: np.ndarray, ids: np.ndarray) -> None:
    """A column named T may as well be a temperature, and sorting by that would go unseen."""
    rows = np.argsort(ids, kind="stable")
    moves = np.diff(steps[rows].astype(np.float64))[ids[rows][1:] == ids[rows][:-1]]
    counts = steps.min() in (0, 1) and (steps % 1 == 0).all()
    if not counts and np.count_nonzero(moves <= 0) > len(moves) / 4:
        name = sheet.roles.header[next(iter(sheet.roles.places["step"]))]
        raise InputError(
            f"'{name}' was taken for the step or time, but it does not rise within episodes. "
            "Sort the rows by it, or rename it, or give it another role with --columns."
        )


def _blank(values: np.ndarray) -> np.ndarray:
    return np.isnan(values.reshape(len(values), -1))


def _check_filled(
    sheet: Sheet, role: str, values: np.ndarray, rows: np.ndarray, excused: np.ndarray
) -> None:
    places = list(sheet.roles.places[role])
    table, blank = values.reshape(len(values), -1), _blank(values)
    if role in (*_FLAGS, "rewards", "costs") and table.shape[1] > 1:
        sheet.refuse(places[0], 0, f"{table.shape[1]} values", "Give one for each step.")
    wrong = blank & ~excused[:, None]
    if role in _FLAGS:
        wrong |= ~blank & (table != 0) & (table != 1)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        place = places[column if len(places) == table.shape[1] else 0]
        if blank[row, column]:
            sheet.refuse(place, rows[row], "a blank or NaN", "Fill it in, or remove its episode.")
        sheet.refuse(place, rows[row], f"{table[row, column]:g}", "Flags must be 0 or 1.")


def _flags(
    fields: dict[str, np.ndarray], ends: np.ndarray, warnings: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Where the task ended, and where an episode did."""
    none = np.zeros_like(ends)
    terminals, timeouts, done = (fields.get(role, none).reshape(-1) == 1 for role in _FLAGS)
    if "terminals" not in fields:
        terminals = done & ~timeouts
        if "done" not in fields:
            warnings.append("No column says where the task ended, so no step was read as terminal.")
        elif "timeouts" not in fields:
            warnings.append(
                "'done' does not tell time-outs from terminals, so all were read as terminal. "
                "Add a 'truncated' column, or pass --columns timeouts=done if all are time-outs."
            )
    return terminals, ends | terminals | timeouts | done


def _without_closing_rows(
    sheet: Sheet, rows: np.ndarray, arrays: dict[str, np.ndarray], closing: np.ndarray
) -> dict[str, np.ndarray]:
    seen, terminals, ends = (arrays[key] for key in ("observations", "terminals", "timeouts"))
    before, ends[-1] = np.roll(closing, -1), True
    stray = closing & ~(ends | np.roll(ends, 1))
    stray |= closing & (np.roll(closing, 1) | (np.nan_to_num(arrays["rewards"]).ravel() != 0))
    stray[0] |= closing[0]
    if stray.any():
        raise InputError(
            f"There is no action in {sheet.where(rows[stray.argmax()])}. Only a row that closes an "
            "episode, with no reward, may lack one: fill it in, or remove the row."
        )
    # An episode with no such row is treated as when there are no next observations.
    unclosed = ends & ~before & ~closing
    arrays = arrays | {
        "next_observations": seen[np.arange(len(seen)) + ~(unclosed | closing)],
        "terminals": terminals | (before & np.roll(terminals, -1)),
        "timeouts": ends | before | np.roll(unclosed & ~terminals, -1),
    }
    kept = ~closing & ~(unclosed & ~terminals)
    return {key: values[kept] for key, values in arrays.items()}

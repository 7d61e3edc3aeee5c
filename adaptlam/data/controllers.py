"""Which controller made each row of the logs."""

import unicodedata
from dataclasses import replace

import numpy as np

from adaptlam.data import names
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError, printable, suggestion

MAX_CONTROLLERS, LONGEST_NAME = 20, 60
UNNAMED = "the old controller"


def named(title: str, values: np.ndarray) -> np.ndarray:
    """A column's cells as names. 1 and 1.0 are one name, and so are PI and pi."""
    cells, places, counts = np.unique(values.astype(str), return_inverse=True, return_counts=True)
    spellings: dict[str, str] = {"nan": "", "none": ""}
    words = [unicodedata.normalize("NFKC", cell) for cell in cells[: 4 * MAX_CONTROLLERS]]
    words = [printable(" ".join(word.split())).removesuffix(".0") for word in words]
    for k in np.argsort(-counts[: len(words)]):
        words[k] = spellings.setdefault(words[k].casefold(), words[k])
    too_many = len(words) < len(cells) or len(set(words)) > MAX_CONTROLLERS
    if too_many or max(map(len, words)) > LONGEST_NAME:
        raise InputError(
            f"'{title}' is to name at most {MAX_CONTROLLERS} controllers, in {LONGEST_NAME} "
            f"characters each, but has {names.listed(words, 3)}. Give controller= another column."
        )
    return np.array(words)[places].reshape(values.shape)


def with_baseline(logs: Transitions, given: str | None) -> tuple[Transitions, str | None]:
    """The controller to beat, and the logs in which it also has the rows that name none.

    Unless it is `given`, it is the maker of those rows, or else of the most rows.
    """
    if logs.controllers is None:
        if given is not None:
            raise InputError(
                f"baseline is set, but {logs.name} does not say which controller made each row. "
                "Name that column with --columns 'controller=NAME'."
            )
        return logs, None
    known, counts = np.unique(logs.controllers, return_counts=True)
    if "" not in known:
        return logs, str(known[counts.argmax()]) if given is None else one_of(logs, given)
    if given is None and len(known) > 2:
        raise InputError(
            f"{logs.name} has rows by {names.listed(known[1:].tolist())}, and rows that name no "
            "controller. Say which made those with --baseline."
        )
    baseline = _matching(known.tolist(), given or UNNAMED) or given or UNNAMED
    # A slip in the name must not make two controllers of one.
    if (
        baseline not in known
        and len(known) > 2
        and (close := suggestion(baseline, known[1:].tolist()))
    ):
        raise InputError(f"No row of {logs.name} is by '{baseline}'.{close}")
    filled = np.where(logs.controllers == "", baseline, logs.controllers)
    return replace(logs, controllers=filled), baseline


def one_of(logs: Transitions, name: str) -> str:
    """The name as the logs spell it."""
    known = [] if logs.controllers is None else np.unique(logs.controllers).tolist()
    if found := _matching(known, name):
        return found
    remedy = f"Name one of {names.listed(known)}" if known else "Add --columns 'controller=NAME'"
    raise InputError(f"No row of {logs.name} is by '{name}'. {remedy}.")


def _matching(known: list[str], name: str) -> str | None:
    return next((own for own in known if own.casefold() == name.strip().casefold()), None)

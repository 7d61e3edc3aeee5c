"""Telling discrete actions from continuous ones."""

import numpy as np

from adaptlam.data import checks
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind


def canonical(array: np.ndarray, kind: ActionKind | None) -> tuple[np.ndarray, list[str]]:
    """Actions as int64 `[N]` or float32 `[N, A]`, with a warning where the kind was a guess."""
    table = array.reshape(len(array), -1)
    single = table.shape[1] == 1
    could_be_ids = single and checks.is_whole(table)
    warnings = []
    if kind == "discrete" and not could_be_ids:
        raise InputError(
            "'actions' is not one column of whole numbers, so it cannot be discrete. "
            "Drop --action-kind discrete, or store one action id per row."
        )
    if kind is None:
        floats = table.dtype.kind == "f"
        kind = "discrete" if could_be_ids and not (floats and table.min() < 0) else "continuous"
        if could_be_ids and floats:
            other = "continuous" if kind == "discrete" else "discrete"
            warnings.append(
                f"'actions' is one column of whole-number floats and was read as {kind}; "
                f"--action-kind {other} overrides that."
            )
        elif not single and not floats:
            warnings.append(
                f"'actions' has {table.shape[1]} integer columns and was read as continuous; "
                "for discrete actions, store one id per row."
            )
    if kind == "discrete":
        return checks.categories("actions", table[:, 0], "pass --action-kind continuous"), warnings
    return table.astype(np.float32, copy=False), warnings

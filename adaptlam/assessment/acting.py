"""Any function as a policy in the model, with its actions checked."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError

Function = Callable[[np.ndarray], Any]
# An action is beyond the data once it is this share of the data's range outside it.
MARGIN = 0.1


class Checked:
    """Continuous actions saturate at the bounds that the data declares, or else at its range."""

    def __init__(self, function: Function, layout: Layout, data: Sequence[Transitions]) -> None:
        self._function, self._layout = function, layout
        self.beyond: list[np.ndarray] = []
        """For each call `[N]`: whether the action was one that no dataset has tried."""
        tried = np.concatenate([part.actions for part in data])
        self._choices = np.unique(tried) if layout.discrete else None
        self._tried = np.stack([tried.min(axis=0), tried.max(axis=0)])
        declared = [part.action_bounds for part in data if part.action_bounds is not None]
        self._declared = declared[0] if declared else None

    def __call__(self, seen: np.ndarray) -> np.ndarray:
        actions = self._shaped(self._function(seen.copy()), len(seen))
        if self._choices is not None:
            self.beyond.append(~np.isin(actions, self._choices))
            return actions.astype(np.int64)
        if self._declared is not None:
            actions = actions.clip(*self._declared)
        low, high = self._tried
        allowed = actions.clip(low - MARGIN * (high - low), high + MARGIN * (high - low))
        self.beyond.append((allowed != actions).any(axis=1))
        return allowed.astype(np.float32)

    def _shaped(self, given: Any, rows: int) -> np.ndarray:
        size, discrete = self._layout.action_size, self._layout.discrete
        shape = (rows,) if discrete else (rows, size)
        try:
            actions = np.asarray(given, dtype=np.float64)
        except (TypeError, ValueError):
            actions = np.empty(0)
        alike = [(rows,), (rows, 1)] if discrete or size == 1 else [shape]
        if actions.shape not in alike:
            raise InputError(
                f"For a batch of {rows} observations the policy must return numbers of shape "
                f"{shape}, not {type(given).__name__} of shape {actions.shape}."
            )
        if not np.isfinite(actions).all():
            raise InputError("The policy returned NaN or infinity. It must return finite actions.")
        if discrete and not np.isin(actions, np.arange(size)).all():
            raise InputError(
                f"The data's actions are whole numbers from 0 to {size - 1}, and the policy "
                "returned others. If they are continuous, pass --action-kind continuous."
            )
        return actions.reshape(shape)

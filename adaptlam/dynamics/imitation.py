"""An imitation of the controller that made the logs, for a model or a simulator to run."""

import numpy as np
import torch
from scipy.spatial import KDTree

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.sizes import extent, inverse, spread
from adaptlam.networks import past as window

NEIGHBOURS, MAX_NEIGHBOUR_ROWS, MAX_ROWS = 5, 2000, 20_000


class Imitation:
    """It acts as a nearby logged row did, moved along a linear fit if actions are continuous.

    With memory that fit sees the past too, and so can be a PID law.
    """

    def __init__(self, logs: Transitions, layout: Layout, seed: int = 0) -> None:
        self._layout, self._rng = layout, np.random.default_rng([seed, 0xC10])
        rows = np.arange(0, len(logs), -(-len(logs) // MAX_ROWS))
        seen, actions = logs.frames[logs.frame_index[rows]], logs.actions[rows]
        inputs = np.hstack([seen, window.of_rows(layout, logs, rows)], dtype=np.float64)
        self._centre, self._per_unit = inputs.mean(axis=0), inverse(spread(inputs))
        x, near = (inputs - self._centre) * self._per_unit, -(-len(rows) // MAX_NEIGHBOUR_ROWS)
        self._tree, self._left = KDTree(x[::near, : seen.shape[1]]), actions[::near]
        if not layout.discrete:
            self._range = extent(actions)
            self._slopes = np.column_stack([_slopes(x, column) for column in actions.T])
            self._left = (actions - x @ self._slopes)[::near]
        self._past, self._last = torch.zeros(0), (torch.zeros(0), torch.zeros(0))

    def start(self, count: int, past: torch.Tensor | None = None) -> "Imitation":
        """Begin `count` episodes, afresh or from their `past` `[count, P]`."""
        if past is None:
            usual = torch.tensor(self._layout.usual_action).expand(count, -1)
            past = window.at_rest(self._layout, usual, torch.zeros(count, 1))
        self._past, self._begun = past[:, : self._layout.past_size], False
        return self

    def __call__(self, seen: np.ndarray) -> np.ndarray:
        """Actions for observations `[count, D]`."""
        layout, now = self._layout, torch.tensor(seen)
        if self._begun:
            self._past = window.following(layout, self._past, *self._last, now)
        x = (np.hstack([seen, self._past.numpy()]) - self._centre) * self._per_unit
        near = self._tree.query(x[:, : seen.shape[1]], range(1, 1 + min(NEIGHBOURS, self._tree.n)))[
            1
        ]
        actions = self._left[
            near[np.arange(len(x)), self._rng.integers(near.shape[1], size=len(x))]
        ]
        if not layout.discrete:
            actions = (actions + x @ self._slopes).clip(*self._range)
        self._last, self._begun = (now, window.coded(layout, torch.tensor(actions))), True
        return actions


def _slopes(x: np.ndarray, action: np.ndarray) -> np.ndarray:
    """By ridge regression. A row at a limit of the action does not show what the law asked for."""
    free = (action > action.min()) & (action < action.max())
    if free.sum() > 2 * x.shape[1]:
        x, action = x[free] - x[free].mean(axis=0), action[free]
    return np.linalg.solve(x.T @ x + 0.01 * np.eye(x.shape[1]), x.T @ (action - action.mean()))

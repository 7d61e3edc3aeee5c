"""Whether a policy relies on an effect of an action that the logs leave open, and a test of it.

The policy plays the logged episodes again with each action made weaker, stronger and later, as far
as the logs and the source allow. Only its departure from the logged controller is changed, so the
logged actions would still reproduce the logs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.excitation import Excitation, smooth_features
from adaptlam.dynamics.source import extent, inverse, spread
from adaptlam.runs.assessment import ActionTest

# The logs allow a gain within this many standard errors. None is tried beyond these multiples.
STANDARD_ERRORS, FACTORS = 2.0, (-1.0, 3.0)
# In widths of the logged range.
FAR_BEYOND = 1.5
# In standard errors.
CLEAR_PRICE = 3.0
# An advised test moves an action by this share of its range, or takes a choice this often, until
# the gain has this standard error.
TEST_SHARE, TEST_ERROR = 0.1, 0.1
MIN_TEST_STEPS, MAX_TEST_STEPS = 100, 10_000
OUTWEIGH = 3


@dataclass(frozen=True, eq=False)
class Actions:
    target: Transitions
    source: Transitions
    excitation: Excitation

    @cached_property
    def gains(self) -> np.ndarray:
        """`[2, A]`: the least and the most effect that the logs allow, over the source's."""
        found = self.excitation
        return found.gain + STANDARD_ERRORS * np.outer([-1, 1], found.gain_error)

    @cached_property
    def silent(self) -> np.ndarray:
        """`[A]`: whether the logs could not tell the source's effect from none at all."""
        silent = STANDARD_ERRORS * self.excitation.gain_error > 1
        if self.discrete:
            # One that does much the same as the usual choice needs only to be seen often enough.
            seen = np.linalg.norm(self.logged_departures, axis=0)
            silent &= seen * self.excitation.signal.max() < STANDARD_ERRORS
            # The others are measured against it.
            silent[np.bincount(self.target.actions).argmax()] = False
        return silent

    @cached_property
    def variants(self) -> np.ndarray:
        """`[V, 3, A]`: shares that are added to an action.

        They are of its departure, of its departure a step before, and of its `excess`. Variant v
        changes action `v % A`. The source's gain is always among them, since an unlogged
        disturbance biases the logs' own. A choice cannot be scaled, so discrete actions have none.
        """
        if self.discrete:
            return np.empty((0, 3, len(self.silent)))
        found, (low, high) = self.excitation, self.gains
        per_model = inverse(found.kept)
        now = np.stack([np.minimum(low, 1), np.maximum(high, 1), found.gain]) * per_model
        later = np.outer([0, 0, 1], found.late * per_model)
        # Beyond the logged range, an actuator may saturate or grow steeper.
        beyond = np.array([[-1], [1], [0]]) * now.clip(*FACTORS)
        shares = np.stack([now.clip(*FACTORS) - 1, later.clip(*FACTORS), beyond], axis=1)
        return np.vstack([share * np.eye(len(low))[:, None] for share in shares])

    def departures(self, seen: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """`[N, A]`: each action, less what the logs have beside those observations and the rest."""
        return (self._table(seen, actions) - self._centre) @ self._law

    @cached_property
    def logged_departures(self) -> np.ndarray:
        return self.departures(self.target.observations, self.target.actions)

    def move_prices(self, misses: np.ndarray) -> np.ndarray:
        """`[A]`: the most that the logs may charge for a squared move, or 0 if none is clear.

        `misses` `[N]` are the model's in the reward. It has no memory, so it cannot see a move.
        """
        target = self.target
        rows = np.flatnonzero((np.diff(target.episode_ids, prepend=-1) == 0) & target.next_known)
        coded, after = 1.0 * self._coded(target.actions), target.next_observations[rows]
        others = [smooth_features(x, x) for x in (self._seen[rows], coded[rows], after)]
        x = np.hstack([self.moves(target.actions)[rows], *others])
        x, count = x - x.mean(axis=0), self.moves(target.actions[:1]).shape[1]
        per_unit, y = inverse(spread(x)), misses[rows] - misses[rows].mean()
        x *= per_unit
        solver = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T)
        errors = np.linalg.norm(solver[:count], axis=1) * (y - x @ (solver @ y)).std()
        prices = -solver[:count] @ y
        return (
            (prices > CLEAR_PRICE * errors) * (prices + STANDARD_ERRORS * errors) * per_unit[:count]
        )

    def moves(self, actions: np.ndarray) -> np.ndarray:
        """`[T, ..., A]`: the squared changes of `actions` along their first axis, or switches."""
        changes = np.diff(actions, axis=0, prepend=actions[:1])
        return 1.0 * (changes != 0)[..., None] if self.discrete else np.square(changes)

    def untried(self, actions: np.ndarray) -> np.ndarray:
        """`[M, A]`: a choice that the logs are silent on, or a value far beyond their range."""
        if self.discrete:
            return self._coded(actions) & self.silent
        low, high = self._range
        # Rounding must not move a constant action out of its range of 0.
        return np.abs(self.excess(actions)) > FAR_BEYOND * (high - low) + 1e-5 * np.abs(high)

    def excess(self, actions: np.ndarray) -> np.ndarray:
        """`[M, A]`: the part of each continuous action that lies beyond the logged range."""
        return actions - actions.clip(*self._range)

    def tests(
        self, names: Sequence[str], seen: np.ndarray, actions: np.ndarray, alive: np.ndarray
    ) -> list[ActionTest]:
        """What would settle each action, for a policy with these M steps and weights `[M]`."""
        squares = np.average(np.square(self.departures(seen, actions)), axis=0, weights=alive)
        names = [*names] * (len(squares) if self.discrete else 1)
        return list(map(self._test, range(len(names)), names, np.sqrt(squares)))

    def _test(self, j: int, name: str, departure: float) -> ActionTest:
        signal, variation = self.excitation.signal[j], self.logged_departures[:, j].std()
        if self.discrete:
            size, signal = float(j), signal * np.sqrt(TEST_SHARE)
        else:
            span = np.ptp(np.append(self.source.actions[:, j], self.target.actions[:, j]))
            # It must reach where the policy goes, and drown what a disturbance makes the action do.
            size = min(max(TEST_SHARE * span, departure, 2 * variation), span / 2)
            signal *= size
        steps = 1 / max(TEST_ERROR * signal, 1e-9) ** 2
        if self.excitation.contradicted[j] and not self.discrete:
            # Added to these logs, it must outweigh them.
            steps = max(steps, OUTWEIGH * len(self.target) * (variation / size) ** 2)
        return ActionTest(
            column=name,
            variation=variation,
            gain=self.gains[:, j].tolist(),
            size=float(f"{size:.2g}"),
            share=TEST_SHARE if self.discrete else None,
            steps=MIN_TEST_STEPS * int(np.ceil(min(steps, MAX_TEST_STEPS) / MIN_TEST_STEPS)),
        )

    @property
    def discrete(self) -> bool:
        return self.target.action_kind == "discrete"

    def _coded(self, actions: np.ndarray) -> np.ndarray:
        return (
            actions[:, None] == np.arange(len(self.excitation.gain)) if self.discrete else actions
        )

    def _table(self, seen: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.hstack([smooth_features(seen, self._seen), self._coded(actions)])

    @cached_property
    def _range(self) -> np.ndarray:
        return extent(self.target.actions)

    @cached_property
    def _seen(self) -> np.ndarray:
        return self.target.observations

    @cached_property
    def _logged_table(self) -> np.ndarray:
        return self._table(self._seen, self.target.actions)

    @cached_property
    def _centre(self) -> np.ndarray:
        return self._logged_table.mean(axis=0)

    @cached_property
    def _law(self) -> np.ndarray:
        """`[F + A, A]`: 1 for an action itself, less its ridge regression on the other columns."""
        table, count = self._logged_table, len(self.excitation.gain)
        table, law = table - self._centre, np.zeros((table.shape[1], count))
        per_unit, first = inverse(spread(self._logged_table)), table.shape[1] - count
        # The choices add up to 1, so each would explain the others.
        usable = np.arange(table.shape[1]) < (first if self.discrete else table.shape[1])
        for j in range(count):
            scale = per_unit * usable * (np.arange(len(law)) != first + j)
            x = table * scale
            system = x.T @ x + 1e-3 * len(x) * np.eye(len(law))
            law[:, j] = -scale * np.linalg.solve(system, x.T @ table[:, first + j])
            law[first + j, j] = 1
        return law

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
from adaptlam.dynamics.excitation import CLEAR, Excitation, smooth_features
from adaptlam.dynamics.sizes import extent, inverse, spread
from adaptlam.runs.assessment import ActionTest

# No effect is tried beyond these multiples of the model's.
FACTORS = -1.0, 3.0
# In widths of the logged range.
FAR_BEYOND = 1.5
# An advised test moves an action by this share of its range, or takes a choice this often, until
# the gain has this standard error.
TEST_SHARE, TEST_ERROR = 0.1, 0.1
MIN_TEST_STEPS, MAX_TEST_STEPS = 100, 10_000
# How many times the logs' own variation a test needs, where a disturbance may have caused that.
OUTWEIGH = 3


@dataclass(frozen=True, eq=False)
class Actions:
    target: Transitions
    source: Transitions
    excitation: Excitation

    @cached_property
    def silent(self) -> np.ndarray:
        """`[A]`: as `Excitation.silent`."""
        if not self.discrete:
            return self.excitation.silent
        # A choice that does much the same as the usual one needs only to be seen often enough.
        seen = np.linalg.norm(self.logged_departures, axis=0)
        silent = self.excitation.silent & (seen * self.excitation.signal.max() < CLEAR)
        silent[np.bincount(self.target.actions).argmax()] = False
        return silent

    @cached_property
    def variants(self) -> np.ndarray:
        """`[V, 3, A]`: shares that are added to an action.

        They are of its departure, of its departure a step before, and of its `excess`. Variant v
        changes action `v % A`. A choice cannot be scaled, so discrete actions have none.
        """
        weak, strong = self.excitation.factors.clip(*FACTORS)
        late = self.excitation.late.clip(*FACTORS)
        if self.discrete:
            return np.empty((0, 3, len(late)))
        # Beyond the logged range, an actuator may saturate or grow twice as steep.
        none, alone = np.zeros(len(late)), np.eye(len(late))[:, None]
        shares = [weak - 1, none, -weak], [strong - 1, none, strong], [none, late, none]
        return np.vstack([alone * share for share in shares])

    def departures(self, seen: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """`[N, A]`: each action, less what the logs have beside those observations and the rest."""
        return (self._table(seen, actions) - self._centre) @ self._law

    @cached_property
    def logged_departures(self) -> np.ndarray:
        return self.departures(self.target.observations, self.target.actions)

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
            steps = max(steps, OUTWEIGH * len(self.target) * (variation / size) ** 2)
        return ActionTest(
            column=name,
            variation=variation,
            gain=self.excitation.gains[:, j].tolist(),
            size=float(f"{size:.2g}"),
            share=TEST_SHARE if self.discrete else None,
            steps=MIN_TEST_STEPS * int(np.ceil(min(steps, MAX_TEST_STEPS) / MIN_TEST_STEPS)),
        )

    @property
    def discrete(self) -> bool:
        return self.target.action_kind == "discrete"

    def _coded(self, actions: np.ndarray) -> np.ndarray:
        choices = np.arange(len(self.excitation.silent))
        return actions[:, None] == choices if self.discrete else actions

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
        table, count = self._logged_table, len(self.excitation.silent)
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

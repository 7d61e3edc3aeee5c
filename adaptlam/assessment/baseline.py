"""What the controller that made the logs earns, also where its episodes were cut short."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptlam.assessment.estimates import EstimatedTotal, mean_of, modelled
from adaptlam.assessment.simulation import Act, Simulation
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.episodes import Episodes
from adaptlam.dynamics.imitation import Imitation
from adaptlam.dynamics.model import PlantModel, State
from adaptlam.dynamics.perturbations import Perturbations
from adaptlam.dynamics.sizes import inverse

# The half-width for each step that an imitation plays, in standard deviations of a logged step.
PER_STEP_IMITATED = 0.25
MIN_STEPS = 20


class LoggedTotals(NamedTuple):
    steps: np.ndarray
    """`[H, E]`, of the episodes that are played again."""
    total: EstimatedTotal


@dataclass(frozen=True)
class Baseline:
    perturbations: Perturbations
    every: Episodes
    played: Episodes
    """Those of them that policies are compared on."""
    own: Transitions
    """The rows that this controller made."""

    def totals(self, logged: np.ndarray, along: Callable[[Simulation], np.ndarray]) -> LoggedTotals:
        """Of a quantity that is `logged` `[N]` in the logs, and `along` a simulation of them."""
        missing, steps = self.played.missing, self.played.by_step(logged)
        if not missing.any():
            # If some of the others were cut short, the rest of them are no fair sample.
            whole = self.played if self.every.missing.any() else self.every
            return LoggedTotals(steps, mean_of(whole.by_step(logged)))
        values = _extended(along(self._rest), self._rest.paths.alive, missing.max())
        rest = self._rest.totals(values, missing)
        for e, done in enumerate(self.played.lengths):
            steps[done : done + missing[e], e] = rest.by_member[: missing[e], :, e].mean(axis=1)
        imitated = float(PER_STEP_IMITATED * missing.mean() * logged.std())
        return LoggedTotals(
            steps, mean_of(steps)._replace(model=modelled(rest).model, other=imitated)
        )

    @cached_property
    def _rest(self) -> Simulation:
        """The first of the steps that the recording left out."""
        episodes, model = self.played, self.perturbations.model
        last = episodes.first + episodes.lengths - 1
        steps = int(min(episodes.missing.max(), max(2 * episodes.lengths.max(), MIN_STEPS)))
        starts = model.plant.inputs_after(model.inputs[last], model.arrivals[last])
        rows = (last + 1) % len(model.logs)
        imitation = Imitation(self.own, model.plant.layout)

        def start(_: PlantModel, state: State) -> Act:
            return imitation.start(len(state.rows), state.past)

        return Simulation.run(self.perturbations, start, rows, steps, starts=starts)


def _extended(values: np.ndarray, alive: np.ndarray, steps: int) -> np.ndarray:
    """`values` `[H, N]` with their second half repeated, while episodes end at the same rate."""
    half, parts = len(values) // 2, [values]
    survival = alive[-1] * inverse(alive[max(half - 1, 0)].clip(1e-12))
    while sum(map(len, parts)) < steps:
        parts.append(values[half:] * survival ** len(parts))
    return np.concatenate(parts)[:steps]

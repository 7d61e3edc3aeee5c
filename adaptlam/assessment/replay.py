"""A logged stretch as the report shows it."""

import numpy as np

from adaptlam.assessment.simulation import Simulation
from adaptlam.data.pair import observation_titles
from adaptlam.dynamics.fitting import known_ahead
from adaptlam.dynamics.model import PlantModel
from adaptlam.dynamics.sizes import inverse, spread
from adaptlam.runs.assessment import Replay

SHOWN_STEPS, SHOWN_COLUMNS = 40, 5


def replays(
    model: PlantModel, first: int, simulation: Simulation, episode: int
) -> tuple[Replay, ...]:
    """The stretch from row `first` and its prediction, beside that `episode` of the policy's."""
    logs, paths = model.logs, simulation.paths
    if not (steps := min(SHOWN_STEPS, known_ahead(model)[first], len(paths.rewards))):
        return ()
    rows, own = (
        slice(first, first + steps),
        (model.held_out[first] - 1) * simulation.episodes + episode,
    )
    logged = np.column_stack([logs.rewards[rows], logs.next_observations[rows]])
    replayed = model.replay(model.reset(np.array([first]), int(model.held_out[first])), steps)
    predicted = np.column_stack([replayed.rewards[:, 0], replayed.observations[1:, 0]])
    ours = np.column_stack(
        [simulation.rewards[:steps, own], paths.observations[1 : steps + 1, own]]
    )
    parted = np.abs(ours - logged).mean(axis=0)[1:] * inverse(spread(logs.visited))
    shown = np.argsort(-parted)[: min(SHOWN_COLUMNS, model.plant.predicted.sum())]
    names = ["reward", *observation_titles(model.plant.layout)]
    return tuple(
        Replay(
            column=names[j],
            logged=_short(logged[:, j]),
            predicted=_short(predicted[:, j]),
            policy=_short(ours[:, j]),
        )
        for j in (0, *np.sort(1 + shown))
    )


def _short(values: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") for value in values)

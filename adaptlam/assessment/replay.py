"""A logged episode as the report shows it, beside the policy's way through the same one."""

import numpy as np

from adaptlam.assessment.simulation import Simulation
from adaptlam.data.pair import action_titles, observation_titles
from adaptlam.dynamics.episodes import Episodes
from adaptlam.dynamics.fitting import known_ahead
from adaptlam.dynamics.model import PlantModel
from adaptlam.dynamics.sizes import inverse, spread
from adaptlam.runs.assessment import Replay

MOST_STEPS, SHOWN_COLUMNS = 1000, 5


def replays(model: PlantModel, played: Episodes, simulation: Simulation) -> tuple[Replay, ...]:
    """The reward, some observations and the actions, in a long episode with a middling gain."""
    logs, paths, layout = model.logs, simulation.paths, model.plant.layout
    ahead = np.minimum(known_ahead(model)[played.first], played.lengths)
    earned = simulation.totals(simulation.rewards).by_member.mean(axis=1).sum(axis=0)
    gains = earned - played.by_step(logs.rewards).sum(axis=0)
    episode = np.lexsort((np.abs(gains - np.median(gains)), -ahead, -played.lengths))[0]
    first, member = played.first[episode], int(model.held_out[played.first[episode]])
    steps = played.lengths[episode] - (not logs.next_known[first + played.lengths[episode] - 1])
    if not ahead[episode] or not (steps := min(steps, MOST_STEPS, len(paths.rewards))):
        return ()
    rows, own = slice(first, first + steps), (member - 1) * simulation.episodes + episode
    logged = np.column_stack([logs.rewards[rows], logs.next_observations[rows]])
    replayed = model.replay(model.reset(np.array([first]), member), min(ahead[episode], steps))
    predicted = np.column_stack([replayed.rewards[:, 0], replayed.observations[1:, 0]])
    ours = np.column_stack([paths.rewards[:steps, own], paths.observations[1 : steps + 1, own]])

    parted = np.abs(ours - logged).mean(axis=0)[1:] * inverse(spread(logs.visited))
    setpoints, names = dict(layout.setpoints), ["reward", *observation_titles(layout)]
    movable = np.flatnonzero(model.plant.predicted).tolist()
    shown = sorted(movable, key=lambda j: (j not in setpoints, -parted[j]))[:SHOWN_COLUMNS]
    found = [
        Replay(
            column=names[1 + j],
            kind="reward" if j < 0 else "observation",
            logged=_short(logged[:, 1 + j]),
            predicted=_short(predicted[:, 1 + j]),
            policy=_short(ours[:, 1 + j]),
            setpoint=_short(logged[:, 1 + setpoints[j]]) if j in setpoints else (),
        )
        for j in (-1, *sorted(shown, key=lambda j: (j not in setpoints, j)))
    ]
    taken = (x.reshape(steps, -1).T for x in (logs.actions[rows], paths.actions[:steps, own]))
    found += [
        Replay(column=name, kind="action", logged=_short(a), predicted=(), policy=_short(b))
        for name, a, b in zip(action_titles(layout)[:SHOWN_COLUMNS], *taken, strict=False)
    ]
    return tuple(found)


def _short(values: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") for value in values)

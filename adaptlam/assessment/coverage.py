"""Where a policy goes that the logs do not, in the user's own columns."""

from collections.abc import Sequence

import numpy as np

from adaptlam.data.pair import Layout, action_titles, observation_names, observation_titles
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.model import PlantModel
from adaptlam.dynamics.sizes import extent
from adaptlam.runs.assessment import Range, Uncovered

# A value counts as outside once it is this share of the logged range beyond it.
MARGIN = 0.05
PILE = 0.01
MIN_SHARE, MAX_COLUMNS = 0.05, 5


def ranges(
    target: Transitions, sources: Sequence[Transitions], layout: Layout
) -> tuple[Range, ...]:
    if layout.observation_kind != "vector":
        return ()
    ours, theirs = _ends([target]).T.tolist(), _ends(sources).T.tolist()
    return tuple(
        Range(column=name, logged=logged, source=source)
        for name, logged, source in zip(observation_names(layout), ours, theirs, strict=True)
    )


def open_ends(data: Sequence[Transitions]) -> np.ndarray:
    """`[2, D]`: the data's range, or infinity where rows pile up at a limit of the plant."""
    ends, frames = _ends(data), np.vstack([part.visited for part in data])
    near = np.abs(frames - ends[:, None]) <= 0.02 * (ends[1] - ends[0])
    return np.where(near.mean(axis=1) > PILE, [[-np.inf], [np.inf]], ends)


def beyond_logs(model: PlantModel, inputs: np.ndarray) -> np.ndarray:
    """Whether a step with these `inputs` `[..., I]` observes or does what the logs never did."""
    inputs = inputs[..., : model.plant.actions.stop]
    low, high = extent(model.inputs[:, : model.plant.actions.stop].numpy())
    margin = MARGIN * (high - low) + 1e-5 * np.abs(high)
    return ((inputs < low - margin) | (inputs > high + margin)).any(axis=-1)


def _ends(data: Sequence[Transitions]) -> np.ndarray:
    return extent(np.vstack([extent(part.visited) for part in data]))


def uncovered(
    target: Transitions, layout: Layout, seen: np.ndarray, actions: np.ndarray, alive: np.ndarray
) -> tuple[Uncovered, ...]:
    """The columns most often left, by steps `seen` `[M, D]` with `actions` and weights `[M]`."""
    found, weights, visited = [], alive / alive.sum(), target.visited
    for j, name in enumerate(observation_titles(layout)):
        found += _beyond(name, "observation", visited[:, j], seen[:, j], weights)
    for j, name in enumerate(action_titles(layout)):
        if not layout.discrete:
            found += _beyond(name, "action", target.actions[:, j], actions[:, j], weights)
            continue
        logged = int(target.actions.min()), int(target.actions.max())
        for choice in np.setdiff1d(actions, target.actions).tolist():
            share, wanted = weights[actions == choice].sum(), (choice, choice)
            found.append(
                Uncovered(column=name, kind="action", share=share, logged=logged, wanted=wanted)
            )
    found = [gap for gap in found if gap.share >= MIN_SHARE]
    return tuple(sorted(found, key=lambda gap: -gap.share)[:MAX_COLUMNS])


def _beyond(
    name: str, kind: str, logged: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> list[Uncovered]:
    low, high = float(logged.min()), float(logged.max())
    margin, found = MARGIN * (high - low) + 1e-5 * max(abs(low), abs(high)), []
    for outside in (values < low - margin, values > high + margin):
        if (share := weights[outside].sum()) > 0:
            wanted = np.quantile(
                values[outside], [0.05, 0.95], weights=weights[outside], method="inverted_cdf"
            )
            gap = {"share": share, "logged": (low, high), "wanted": wanted.tolist()}
            found.append(Uncovered.model_validate(gap | {"column": name, "kind": kind}))
    return found

"""Finding policies that ignore their observations, which too high a learning rate can leave."""

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.jobs.comparison import Comparison
from adaptlam.jobs.context import Context
from adaptlam.jobs.policies import stored_policy
from adaptlam.runs import rundir
from adaptlam.runs.results import ChosenPolicy

# Observations asked about, from each dataset.
ROWS = {"vector": 1000, "state": 1000, "image": 100}
# Actions that all lie within this share of the data's range count as one.
NARROWEST = 1e-3


def warnings(job: Context, comparison: Comparison, chosen: ChosenPolicy | None) -> list[str]:
    """About the run's policy, or where the user is to choose, about any that they could."""
    pair = job.inputs.pair
    samples = [_spaced(data) for data in (pair.target, pair.source)]
    observations, logged = (np.concatenate(parts) for parts in zip(*samples, strict=True))
    if not np.ptp(observations, axis=0).any() or not np.ptp(logged, axis=0).any():
        return []
    narrowest = 0 if pair.layout.discrete else NARROWEST * np.ptp(logged, axis=0)
    files = {rundir.POLICY: "The saved policy"}
    if chosen is None:
        files = {
            rundir.policy_file(row.policy_name, seed): f"The policy for {row.name}, seed {seed},"
            for row in comparison.rows
            for seed in row.seeds
        }
    found = []
    for name, title in files.items():
        actions = stored_policy(job.run, name).act(observations)
        spread = np.ptp(actions, axis=0)
        if np.all((spread <= narrowest) | (np.ptp(logged, axis=0) == 0)):
            found.append((title, ", ".join(f"{x:.3g}" for x in np.ravel(actions[0])[:6])))
    if not found:
        return []
    (title, action), others = found[0], len(found) - 1
    return [
        f"{title} has collapsed: it gives one constant action ({action}) whatever it observes."
        + f" So have {others} more." * bool(others)
        + " Unless that action is always the best, lower --learning-rate or raise --steps."
    ]


def _spaced(data: Transitions) -> tuple[np.ndarray, np.ndarray]:
    """The observations and actions of rows from all over the dataset."""
    count = min(len(data), ROWS[data.observation_kind])
    rows = np.linspace(0, len(data) - 1, count).astype(np.int64)
    return data.frames[data.frame_index[rows]], data.actions[rows]

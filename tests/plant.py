"""A small linear plant, whose simulators can be wrong in known ways."""

import numpy as np

import adaptlam

QUICK = {"algo": "iql", "steps": 60, "hidden": "16", "batch_size": 32, "gamma": 0.8}


def columns(rows, seed, offset=0.0, gain=1.0, noise=0.05):
    """A valve drives the level, and the reward is highest with the level at 0."""
    rng, episodes = np.random.default_rng(seed), rows // 10
    state, steps = rng.uniform(-1, 1, (episodes, 2)), []
    for _ in range(10):
        valve = rng.uniform(-1, 1, episodes)
        level = 0.7 * state[:, 0] + 0.4 * gain * valve + offset
        after = np.column_stack([level, 0.5 * state[:, 1] + 0.3 * state[:, 0]])
        after += rng.normal(0, noise, after.shape)
        steps.append((state, valve[:, None], -np.abs(after[:, 0]), after))
        state = after
    parts = (
        np.stack(part, axis=1).reshape(rows, *part[0].shape[1:])
        for part in zip(*steps, strict=True)
    )
    found = dict(
        zip(("observations", "actions", "rewards", "next_observations"), parts, strict=True)
    )
    return found | {"terminals": np.zeros(rows), "timeouts": np.arange(rows) % 10 == 9}


def logs(rows, seed, **faults):
    return adaptlam.load(columns(rows, seed, **faults))


def unrelated(rows, seed):
    """The same columns, with moves and rewards that have nothing to do with the plant."""
    found, rng = columns(rows, seed), np.random.default_rng(seed)
    shuffled = {name: rng.permutation(found[name]) for name in ("rewards", "next_observations")}
    return adaptlam.load(found | shuffled)

"""Buffers and files from the real d3rlpy, against the transitions that it samples from them.

python -m experiments.formats, in d3rlpy's own environment.
"""

import tempfile
from pathlib import Path

import d3rlpy
import gymnasium
import numpy as np
from numpy.testing import assert_array_equal

import adaptlam


def played(name: str, explorer: d3rlpy.algos.QLearningAlgoBase) -> d3rlpy.dataset.ReplayBuffer:
    env = gymnasium.make(name, max_episode_steps=25)
    return explorer.collect(env, n_steps=1000, show_progress=False)


def made(observations: object) -> d3rlpy.dataset.MDPDataset:
    rng, ends = np.random.default_rng(0), np.arange(60) % 20
    return d3rlpy.dataset.MDPDataset(
        observations, rng.integers(3, size=60), rng.random(60, np.float32), ends == 9, ends == 19
    )


def ours(observation: object) -> np.ndarray:
    if isinstance(observation, np.ndarray):
        return observation.transpose(1, 2, 0) if observation.ndim == 3 else observation
    return np.concatenate(observation)


def check(buffer: d3rlpy.dataset.ReplayBuffer, data: adaptlam.Transitions) -> None:
    pick = buffer.transition_picker
    theirs = [pick(e, i) for e in buffer.episodes for i in range(e.transition_count)]
    assert len(data) == len(theirs) > 0
    assert_array_equal(data.observations, [ours(t.observation) for t in theirs])
    assert_array_equal(data.actions.ravel(), np.ravel([t.action for t in theirs]))
    assert_array_equal(data.rewards, np.ravel([t.reward for t in theirs]))
    assert_array_equal(data.terminated, [t.terminal for t in theirs])
    # After a terminal step d3rlpy gives zeros, and neither library uses the value.
    following = [ours(t.next_observation) for t in theirs if not t.terminal]
    assert_array_equal(data.next_observations[~data.terminated], following)


def main() -> None:
    rng = np.random.default_rng(0)
    buffers = {
        "CartPole": played("CartPole-v1", d3rlpy.algos.DiscreteRandomPolicyConfig().create()),
        "Pendulum": played("Pendulum-v1", d3rlpy.algos.RandomPolicyConfig().create()),
        "images": made(rng.integers(256, size=(60, 3, 40, 40), dtype=np.uint8)),
        "tuples": made([rng.random((60, 2), np.float32), rng.random((60, 3), np.float32)]),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, buffer in buffers.items():
            with Path(folder, name).open("w+b") as file:
                buffer.dump(file)
            for given in (buffer, Path(folder, name)):
                check(buffer, data := adaptlam.load(given))
            print(f"{name}: all {len(data):,} transitions are equal, in memory and from a file")


if __name__ == "__main__":
    main()

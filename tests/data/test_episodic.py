"""d3rlpy's and imitation's layouts. experiments/formats.py checks d3rlpy's own writer."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaptlam import InputError, load

SEEN = np.arange(9.0)[:, None]


def d3rlpy(*episodes):
    """Each is its observations and whether it is terminated."""
    arrays = {"num_episodes": len(episodes), "version": "2.1"}
    for i, (seen, terminated) in enumerate(episodes):
        arrays |= {f"observations_{i}": seen, f"rewards_{i}": 10 * seen}
        arrays |= {f"actions_{i}": seen.astype(int) % 2, f"terminated_{i}": terminated}
    return arrays


def imitation(**changes):
    arrays = {"obs": SEEN[:7], "acts": [0, 1, 0, 1, 1], "rews": np.arange(5.0), "indices": [2]}
    return arrays | {"terminal": [True, False]} | changes


def test_an_unterminated_d3rlpy_episode_loses_its_last_step(tmp_path):
    with h5py.File(tmp_path / "buffer", "w") as file:
        file.update(d3rlpy((SEEN[:3], False), (SEEN[3:4], False), (SEEN[4:6], True)))
    data = load(tmp_path / "buffer")
    assert data.observations.ravel().tolist() == [0, 1, 4, 5]
    assert data.next_observations.ravel().tolist()[:3] == [1, 2, 5]
    assert (data.rewards.tolist(), data.actions.tolist()) == ([0, 10, 40, 50], [0, 1, 0, 1])
    assert (data.terminated.tolist(), data.truncated.tolist()) == ([0, 0, 0, 1], [0, 1, 0, 0])


def test_d3rlpy_tuples_and_version_1():
    arrays = d3rlpy((SEEN[:2], True))
    arrays |= {"observations_0_0": arrays.pop("observations_0"), "observations_0_1": np.eye(2)}
    assert load(arrays).observations.tolist() == [[0, 1, 0], [1, 0, 1]]
    old = {"observations": SEEN[:4], "actions": np.ones(4), "rewards": np.ones(4)}
    old |= {"terminals": [0, 0, 0, 1], "episode_terminals": [0, 1, 0, 1], "discrete_action": False}
    data = load(old)
    assert (data.observations.ravel().tolist(), data.action_kind) == ([0, 2, 3], "continuous")


def test_imitation_has_one_more_observation_in_each_episode():
    data = load(imitation())
    assert data.observations.ravel().tolist() == [0, 1, 3, 4, 5]
    assert data.next_observations.ravel().tolist() == [1, 2, 4, 5, 6]
    assert (data.terminated.tolist(), data.episodes) == ([0, 1, 0, 0, 0], 2)
    assert len(load(imitation(obs=SEEN[:6], indices=np.array([], int), terminal=[True]))) == 5


def test_imitation_time_outs_that_look_terminal_are_a_warning():
    equal = imitation(obs=SEEN[:6], acts=[0, 1] * 2, rews=np.ones(4), terminal=[True, True])
    assert "2 episodes of the greatest length" in load(equal).warnings[0]
    data = load(equal, columns="timeouts=terminal")
    assert (data.truncated.tolist(), data.terminated.any(), data.warnings) == ([0, 1] * 2, 0, ())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (imitation(obs=SEEN[:5]), "do not divide"),
        (imitation(indices=[9]), "do not divide"),
        (d3rlpy((SEEN, True)) | {"num_episodes": 10**9}, "no 'observations_1'"),
        (d3rlpy((SEEN, True)) | {"rewards_0": SEEN[:8]}, "Episode 0: 'rewards' has 8 rows"),
        (
            d3rlpy((SEEN, True), (SEEN, True)) | {"observations_1": np.eye(9)},
            "Episode 1: It has obs",
        ),
        (d3rlpy((SEEN, True)) | {"actions_0": SEEN + np.inf}, "inf in row 0 of episode 0"),
        (d3rlpy((SEEN[:1], False)), "No row is followed"),
    ],
)
def test_refusals(arrays, message):
    with pytest.raises(InputError, match=message):
        load(arrays)


@given(st.lists(st.tuples(st.integers(1, 4), st.booleans()), min_size=1, max_size=6))
def test_every_step_leads_to_the_next_observation_of_its_own_episode(episodes):
    lengths, terminal = map(np.array, zip(*episodes, strict=True))
    seen = np.concatenate([100.0 * i + np.arange(n + 1) for i, n in enumerate(lengths)])
    steps = {"acts": np.zeros(lengths.sum(), int), "rews": np.ones(lengths.sum())}
    data = load({"obs": seen, "indices": lengths.cumsum()[:-1], "terminal": terminal} | steps)
    assert (data.next_observations - data.observations == 1).all()
    assert data.returns().tolist() == lengths.tolist()
    assert data.terminated[lengths.cumsum() - 1].tolist() == terminal.tolist()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from adaptlam import InputError, load
from tests.samples import arrays


def steps(terminals, timeouts=None, **more):
    rows = len(terminals)
    return {
        "observations": np.arange(rows, dtype=float)[:, None],
        "actions": np.zeros(rows, dtype=int),
        "rewards": np.arange(rows, dtype=float),
        "terminals": terminals,
        "timeouts": timeouts or [0] * rows,
    } | more


def test_every_array_comes_back_and_frames_are_stored_once():
    given_arrays = arrays()
    data = load(given_arrays)
    assert_array_equal(data.observations, given_arrays["observations"])
    assert_array_equal(data.next_observations, given_arrays["next_observations"])
    assert_array_equal(data.terminated, given_arrays["terminals"])
    assert_array_equal(data.truncated, given_arrays["timeouts"])
    assert (len(data), data.episodes, len(data.frames), data.warnings) == (120, 12, 132, ())


def test_columns_and_float_flags_read_like_flat_booleans():
    plain = arrays()
    columns = {k: plain[k].astype(float)[:, None] for k in ("rewards", "terminals", "timeouts")}
    assert load(plain | columns).fingerprint() == load(plain).fingerprint()


def test_without_next_observations_rows_shift_within_episodes():
    data = load(steps([0, 1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0, 0]))
    assert data.observations[:, 0].tolist() == [0, 1, 2, 3, 5]
    assert data.next_observations[~data.terminated, 0].tolist() == [1, 3, 4, 6]
    assert data.truncated.tolist() == [False, False, False, True, True]
    assert data.returns().tolist() == [1, 5, 5]


def test_one_step_episodes():
    data = load(steps([1, 1, 0, 1]))
    assert (data.episodes, len(data)) == (3, 4)


def test_rows_after_the_last_flag_are_a_truncated_episode():
    data = load(steps([0, 1, 0, 0], next_observations=[[1.0], [9], [3], [4]]))
    assert (len(data), data.episodes, data.truncated[-1]) == (4, 2, True)


def test_an_unflagged_reset_is_found_from_next_observations():
    data = load(steps([0, 0, 0, 0], next_observations=[[1.0], [7], [3], [4]]))
    assert data.episode_ids.tolist() == [0, 0, 1, 1]
    assert data.next_observations[1, 0] == 7
    assert "first at row 1" in data.warnings[0]


def test_a_jump_with_no_flag_is_a_warning():
    sawtooth = (np.arange(200) % 50).astype(float)[:, None]
    assert "first at row 49" in load(steps([0] * 200, observations=sawtooth)).warnings[0]


def test_shuffled_rows_keep_their_next_observations_and_warn():
    order = np.random.default_rng(0).permutation(120)
    shuffled = {name: values[order] for name, values in arrays().items()}
    data = load(shuffled)
    assert_array_equal(data.next_observations, shuffled["next_observations"])
    assert "shuffled" in data.warnings[0]


@pytest.mark.parametrize(
    ("actions", "asked", "kind", "size", "warns"),
    [
        ([[14.0, 6.0], [10.0, 8.0]], None, "continuous", 2, False),
        ([0.0, 2.0], None, "discrete", 3, True),
        ([0.0, 2.0], "continuous", "continuous", 1, False),
        ([-1.0, 1.0], None, "continuous", 1, True),
        ([[0], [4]], None, "discrete", 5, False),
        ([0.5, 1.0], None, "continuous", 1, False),
        ([[0, 1], [1, 2]], None, "continuous", 2, True),
    ],
)
def test_action_kind(actions, asked, kind, size, warns):
    data = load(steps([0, 1], actions=actions), action_kind=asked)
    assert (data.action_kind, data.action_size, bool(data.warnings)) == (kind, size, warns)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("convert", [np.asarray, np.float32, lambda x: x / 255])
def test_images_become_bytes_with_channels_last(channels, first, convert):
    images = np.random.default_rng(0).integers(256, size=(2, 8, 9, channels), dtype=np.uint8)
    stored = convert(images.transpose(0, 3, 1, 2) if first else images)
    data = load(steps([0, 1], observations=stored))
    assert data.frames.dtype == np.uint8
    assert_array_equal(data.observations, images)


def test_repeated_images_share_one_frame():
    images = np.zeros((6, 8, 8, 3), dtype=np.uint8)
    images[1::2] = 9
    assert len(load(steps([0] * 5 + [1], observations=images)).frames) == 2


@pytest.mark.parametrize("name", ["observations", "next_observations", "actions", "rewards"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
def test_a_wild_value_is_refused_by_array_and_row(name, value):
    broken = arrays(discrete=False)
    broken[name] = broken[name].copy()
    broken[name][17] = value
    with pytest.raises(InputError, match=rf"'{name}(\[0\])?' has .* in row 17"):
        load(broken)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": [1.0]}, "'rewards' has 1 rows but 'observations' has 2"),
        ({"rewards": [[1, 2], [3, 4]]}, "one number per transition"),
        ({"terminals": [0, 0.5]}, "Flags must be 0 or 1"),
        ({"actions": ["left", "right"]}, "array of numbers"),
        ({"actions": [-1, 1]}, "Number them from 0"),
        ({"actions": [0, 10**9]}, "ids must lie in"),
        ({"observations": [[1.0], [1.0, 2.0]]}, "different shapes"),
        ({"observations": np.zeros((2, 8, 8, 7))}, "1, 3 or 4 channels"),
        ({"observations": np.full((2, 8, 8, 3), -1.0)}, "Scale them"),
        ({"next_observations": np.zeros((2, 5))}, "same form"),
        ({"next_observatons": np.zeros((2, 1))}, "Rename it to 'next_observations'"),
        ({"terminals": [0, 0], "timeouts": [1, 1]}, "Add 'next_observations'"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        load(steps([0, 1]) | change)


def test_a_missing_array_is_named():
    with pytest.raises(InputError, match="no 'actions' array"):
        load({k: v for k, v in arrays().items() if k != "actions"})


@given(st.lists(st.sampled_from(["on", "terminal", "timeout"]), min_size=1, max_size=30))
def test_no_transition_crosses_an_episode_end(ends):
    ends = ["on", *ends]
    data = load(steps([e == "terminal" for e in ends], [e == "timeout" for e in ends]))
    known = [i for i, e in enumerate(ends) if e == "terminal" or (e == "on" and i + 1 < len(ends))]
    assert data.observations[:, 0].tolist() == known
    going_on = ~data.terminated
    assert_array_equal(data.next_observations[going_on], data.observations[going_on] + 1)

"""Inputs that have broken other tools, in each kind of file that can hold them."""

import h5py
import numpy as np
import pandas as pd
import pytest

from adaptlam import InputError, load
from adaptlam.data.matching import matched


def frame(arrays):
    tables = {key: np.reshape(values, (len(values), -1)) for key, values in arrays.items()}
    return pd.DataFrame(
        {
            f"{key}_{i}" if table.shape[1] > 1 else key: column
            for key, table in tables.items()
            for i, column in enumerate(table.T)
        }
    )


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def npz(path, arrays):
    with path.open("wb") as file:
        np.savez(file, **arrays)


WRITERS = {
    "npz": npz,
    "hdf5": hdf5,
    "csv": lambda path, arrays: frame(arrays).to_csv(path, index=False),
    "parquet": lambda path, arrays: frame(arrays).to_parquet(path),
}


@pytest.fixture(params=WRITERS)
def stored(request, tmp_path):
    def stored(name="data", width=2, **changes):
        seen = np.arange(5 * width).reshape(5, width) + 0.5
        arrays = {"observations": seen[:4], "next_observations": seen[1:], "rewards": np.ones(4)}
        arrays |= {"actions": [0, 1, 0, 1], "terminals": [0, 0, 0, 1]} | changes
        WRITERS[request.param](tmp_path / name, arrays)
        return tmp_path / name

    return stored


def test_whole_floats_are_continuous_in_two_columns_and_ambiguous_in_one(stored):
    two = load(stored(actions=[[14.0, 6.0], [10.0, 8.0]] * 2))
    assert (two.action_kind, two.warnings) == ("continuous", ())
    one = stored(actions=[1.0, 0.0, 2.0, 1.0])
    assert "read as discrete; --action-kind continuous" in load(one).warnings[0]
    assert load(one, action_kind="continuous").action_kind == "continuous"


def test_the_actions_are_those_of_both_datasets(stored):
    few, more = load(stored(actions=[0, 2, 3, 0])), load(stored(actions=[1, 4, 0, 2]))
    assert matched(few, more).layout.action_size == matched(more, few).layout.action_size == 5


@pytest.mark.parametrize(
    ("terminals", "lengths"), [([1, 1, 0, 1], [1, 1, 2]), ([0, 1, 0, 0], [2, 2])]
)
def test_one_step_episodes_and_rows_after_the_last_flag_are_kept(stored, terminals, lengths):
    data = load(stored(terminals=terminals))
    assert (data.returns().tolist(), data.truncated[-1]) == (lengths, not terminals[-1])


def test_an_unflagged_reset_ends_an_episode(stored):
    data = load(stored(observations=[[0.5, 1.5], [2.5, 3.5], [9, 9], [6.5, 7.5]]))
    assert (data.episodes, "resets have no end flag" in data.warnings[0]) == (2, True)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("key", ["actions", "rewards", "terminals"])
def test_a_wild_value_is_refused_by_name_and_place(stored, key, value):
    with pytest.raises(InputError, match=f"'{key}' has .* in (row 2|line 4)"):
        load(stored(**{key: [0, 0, value, 1]}))


def test_other_shapes_are_refused_naming_both(stored):
    with pytest.raises(InputError, match=r"target has: none\. .* source has: 2|\(2,\) .* \(3,\)"):
        matched(load(stored("small")), load(stored("wide", width=3)))


def test_a_cut_off_file_says_so(stored):
    path = stored()
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="cut off"):
        load(path)

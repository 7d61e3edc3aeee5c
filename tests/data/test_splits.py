import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaptlam import InputError, load
from adaptlam.data import splits
from adaptlam.data.pair import Pair
from tests.samples import arrays


def numbered(lengths):
    rows = np.arange(sum(lengths), dtype=float)
    terminals = np.isin(rows, np.cumsum(lengths) - 1)
    content = {"observations": rows, "actions": np.zeros(len(rows), int), "rewards": rows}
    return load(content | {"terminals": terminals})


def test_folds_are_whole_episodes():
    data = numbered([10] * 20)
    groups, fold = splits.split(data, 5, seed=0)
    assert (groups == data.episode_ids).all()
    assert np.bincount(fold).tolist() == [40] * 5


@given(st.lists(st.integers(1, 80), max_size=12), st.integers(2, 5))
def test_folds_are_even_and_made_of_runs_within_episodes(lengths, folds):
    data = numbered([50, *lengths])
    groups, fold = splits.split(data, folds, seed=1)
    inside = np.diff(groups) == 0
    assert (np.diff(groups) >= 0).all()
    assert not np.diff(fold)[inside].any()
    assert not np.diff(data.episode_ids)[inside].any()
    sizes = np.bincount(fold, minlength=folds)
    assert sizes.min() > 0
    assert sizes.max() <= 2 * len(data) / folds


def test_too_few_rows_to_hold_out():
    with pytest.raises(InputError, match="49 transitions, too few to hold any out"):
        splits.split(numbered([49]), 5, seed=0)


def test_a_cut_takes_random_whole_episodes_and_part_of_one():
    data = numbered([10] * 20)
    part = splits.cut(data, 35, seed=0)
    assert sorted(np.bincount(part.episode_ids)) == [5, 10, 10, 10]
    assert (part.terminated.sum(), part.truncated.sum()) == (3, 1)
    assert (part.observations[:, 0] == part.rewards).all()
    assert part.fingerprint() == splits.cut(data, 35, seed=0).fingerprint()
    assert part.fingerprint() != splits.cut(data, 35, seed=1).fingerprint()
    with pytest.raises(InputError, match="cannot be cut to 201"):
        splits.cut(data, 201, seed=0)


def test_a_pair_has_every_action_of_either_dataset():
    target = load(arrays() | {"actions": np.resize([0, 2, 3], 120)})
    source = load(arrays() | {"actions": np.resize(range(5), 120)})
    assert Pair(target, source).layout.action_size == 5


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (arrays(shape=(4,)), r"shape \(3,\) but the source .* \(4,\)"),
        (arrays(), "continuous actions but the source .* discrete"),
        (arrays() | {"actions": np.full((120, 3), 0.5)}, "2 action dimensions"),
    ],
)
def test_a_mismatched_pair_names_both_sides(source, message):
    with pytest.raises(InputError, match=message):
        Pair(load(arrays(discrete=False)), load(source))


def test_a_small_source_may_be_a_swap():
    assert "may be swapped" in Pair(load(arrays(1000)), load(arrays(100))).warnings[0]
    assert Pair(load(arrays(100)), load(arrays(1000))).warnings == []

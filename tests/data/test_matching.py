"""Named columns: nested observations, and two datasets in different orders and formats."""

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import adaptlam
from adaptlam import InputError, load
from adaptlam.data.matching import matched
from tests import samples

ARRAYS = samples.arrays(discrete=False)
SEEN, ACTIONS = ARRAYS["observations"], ARRAYS["actions"]
REST = {"rewards": ARRAYS["rewards"], "terminals": np.ones(120, int)}
NESTED = REST | {"observations": {"vel": SEEN[:, 2], "pos": SEEN[:, :2]}, "actions": ACTIONS}
PLAIN = REST | {"observations": SEEN, "actions": ACTIONS}
TABLE = pd.DataFrame(
    {"Obs Vel": SEEN[:, 2], "obs.pos.1": SEEN[:, 1], "obs.pos.0": SEEN[:, 0]}
    | {"action_left": ACTIONS[:, 0], "action_right": ACTIONS[:, 1]}
    | REST
)


def test_dict_observations_in_every_container(tmp_path):
    grouped = {f"observations/{key}": part for key, part in NESTED["observations"].items()}
    grouped |= REST | {"actions": ACTIONS}
    np.savez(tmp_path / "a.npz", **grouped)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(grouped)
    per_step = NESTED | {"observations": [{"vel": row[2], "pos": row[:2]} for row in SEEN]}
    for data in map(load, (NESTED, per_step, tmp_path / "a.npz", tmp_path / "a.h5")):
        assert data.observation_names == ("pos[0]", "pos[1]", "vel")
        assert_array_equal(data.observations, SEEN)


def test_a_group_that_holds_itself_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(REST | {"actions": ACTIONS})
        group = file.create_group("observations")
        group["again"] = group
    with pytest.raises(InputError, match="groups, the limit"):
        load(tmp_path / "a.h5")


def test_columns_are_matched_by_name():
    pair = matched(load(TABLE), load(TABLE.iloc[:, ::-1]))
    assert (pair.source.fingerprint(), pair.warnings) == (pair.target.fingerprint(), [])
    pair = matched(load(NESTED), load(TABLE))
    assert_array_equal(pair.source.observations, SEEN)
    in_env = matched(load(TABLE), load(TABLE), ("pos[0]", "pos[1]", "vel"))
    assert_array_equal(in_env.target.observations, SEEN)


def test_columns_with_no_names_are_matched_by_place_and_say_so():
    note = matched(load(PLAIN), load(TABLE)).warnings[0]
    assert "of the target could not be matched" in note and "order is vel, pos_1, pos_0" in note
    assert matched(load(PLAIN), load(PLAIN), ()).warnings == []
    assert "of the environment could not" in matched(load(TABLE), load(TABLE), ()).warnings[0]


def test_other_columns_are_refused_naming_both():
    other = TABLE.rename(columns={"Obs Vel": "obs_speed"})
    with pytest.raises(InputError, match=r"target has: vel\. Only the source has: speed\."):
        matched(load(TABLE), load(other))


def test_a_policy_records_the_order_and_takes_a_dict(tmp_path):
    adaptlam.train(TABLE, NESTED, lam=0.5, out=tmp_path, **samples.TINY)
    policy = adaptlam.load_policy(tmp_path)
    assert policy.observation_names == ("vel", "pos_1", "pos_0")
    assert policy.action_names == ("left", "right")
    assert_array_equal(policy.act({"pos": [1.0, 2.0], "vel": 3.0}), policy.act([3.0, 2.0, 1.0]))
    with pytest.raises(InputError, match="has no 'vel'"):
        policy.act({"pos": [1.0, 2.0]})

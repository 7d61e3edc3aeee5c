import numpy as np
import pandas as pd
import pytest

from adaptlam import InputError, load
from adaptlam.data.io import save
from adaptlam.data.summary import summarise
from tests.samples import arrays

LOG = pd.DataFrame(
    {"obs_x": [0.5, 1.5, 2.5, 3.5], "action": [0, 1, 0, 1], "reward": 1.0, "terminal": [0, 1, 0, 0]}
).assign(cost=[1, 2, 4, 8])


@pytest.mark.parametrize("shape", [(3,), (8, 8, 3)])
def test_costs_follow_their_rows_and_leave_the_fingerprint_alone(shape, tmp_path):
    data = load(arrays(shape=shape) | {"costs": np.arange(120)[:, None]})
    assert data.fingerprint() == load(arrays(shape=shape)).fingerprint()
    save(data.take(np.array([3, 4, 50])), tmp_path / "part.npz")
    costs = load(tmp_path / "part.npz").costs
    assert (costs.dtype, costs.tolist()) == (np.float32, [3, 4, 50])


def test_a_column_holds_costs_only_when_it_is_named():
    assert load(LOG).costs is None
    assert load(LOG.rename(columns={"obs_x": "x"})).observation_names == ("x", "cost")
    data = load(LOG, columns="costs=cost")
    assert (data.costs.tolist(), summarise(data).mean_cost) == ([1, 2, 4], 3.5)


def test_an_observation_that_is_also_the_cost_stays_an_observation():
    data = load(LOG, columns="costs=obs_x")
    assert (data.fingerprint(), data.costs.tolist()) == (load(LOG).fingerprint(), [0.5, 1.5, 2.5])


def test_costs_are_checked_like_rewards():
    with pytest.raises(InputError, match="'costs' has NaN in row 0"):
        load(arrays() | {"costs": np.full(120, np.nan)})
    with pytest.raises(InputError, match="'cost' has a blank or NaN in row 1"):
        load(LOG.assign(cost=[1, None, 4, 8]), columns="costs=cost")

"""What a plant's log says of its columns: titles, period, and the lack of a reward."""

import numpy as np
import pandas as pd
import pytest

from adaptlam import InputError, load
from adaptlam.data.io import save
from adaptlam.data.matching import matched
from adaptlam.data.mixing import concatenate
from tests.data.logs.historian import zone
from tests.samples import arrays

TITLES = ("T_zone (°C)", "T_out (°C)", "Setpoint (°C)", "Hour")


def test_plain_names_need_only_the_action(tmp_path):
    zone().to_csv(tmp_path / "log.csv", index=False)
    data = load(tmp_path / "log.csv", columns="actions=Valve")
    assert (data.observation_titles, data.action_titles) == (TITLES, ("Valve (%)",))
    assert data.observation_names == ("t_zone", "t_out", "setpoint", "hour")
    assert (len(data), data.period, data.has_rewards, data.rewards.any()) == (287, 900, 0, 0)


def test_arrays_may_lack_rewards():
    data = load({key: values for key, values in arrays().items() if key != "rewards"})
    assert (len(data), data.has_rewards, data.observation_titles) == (120, False, ())


@pytest.mark.parametrize(("title", "period"), [("Time (min)", 30), ("time_ms", 5e-4), ("t", None)])
def test_the_period_is_in_the_unit_of_the_title(title, period):
    log = pd.DataFrame({title: np.arange(9) / 2, "obs": 1.5, "action": 0.5})
    assert load(log).period == pytest.approx(period)


def test_all_of_it_is_kept_through_parts_joins_and_files(tmp_path):
    data = load(zone(), columns="actions=Valve")
    turned = load(zone().iloc[:, ::-1], columns="actions=Valve")
    joined = concatenate([matched(data, turned).source.take(np.arange(9)), data])
    weights = np.arange(len(joined), dtype=np.float32)
    save(type(joined)(**vars(joined) | {"weights": weights}), tmp_path / "log.npz")
    again = load(tmp_path / "log.npz")
    assert (again.observation_titles, again.action_titles) == (TITLES, ("Valve (%)",))
    assert (again.period, again.has_rewards, again.weights.tolist()) == (900, False, [*weights])


def test_described_columns_are_observations_whatever_their_names():
    log = pd.DataFrame({"FIC:1:PV": [3.5, 1, 2], "r": 4.5, "T": [9.5, 2, 7], "time": [23.0, 0, 1]})
    log = log.assign(x=0.5, u0=0.5)
    roles = "disturbances=T; setpoints=FIC:1:PV:r; cyclic=time:24"
    assert load(log, columns=roles).observation_titles == ("FIC:1:PV", "r", "T", "time", "x")
    data = load(log, columns=f"observations=x; {roles}")
    assert data.observation_titles == ("x", "T", "FIC:1:PV", "r", "time")
    assert data.observations.tolist() == [[0.5, 9.5, 3.5, 4.5, 23], [0.5, 2, 1, 4.5, 0]]
    assert load(arrays(), columns=roles).fingerprint() == load(arrays()).fingerprint()
    with pytest.raises(InputError, match="'u0' both an action and"):
        load(log, columns="actions=u0; disturbances=u0")


@pytest.mark.parametrize("roles", ["setpoints=a", "setpoints=a:", "cyclic=a", "cyclic=a:0"])
def test_a_malformed_entry_says_how_to_write_it(roles):
    with pytest.raises(InputError, match=r"MEASURED:SETPOINT|NAME:PERIOD"):
        load(arrays(), columns=roles)

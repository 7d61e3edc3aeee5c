"""A target and a source that differ in units, period or scale."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from adaptlam import InputError, load
from adaptlam.data.io import Reading, load_as
from adaptlam.data.matching import matched_sources
from adaptlam.data.units import conversion
from adaptlam.settings.data import ReadSettings
from tests.data.logs import containers, known, layouts
from tests.data.logs.historian import zone
from tests.samples import arrays

SHARES = np.linspace(0, 1, 38)


def pair(target, source, **given):
    how = Reading(ReadSettings.checked(given))
    ours, theirs = load_as("target", target, how), load_as("source", source, how)
    return matched_sources(ours, [theirs], how.settings)[0]


def log(low=0.25, high=0.75, action="action", seen="obs", offset=20.0):
    columns = {seen: offset + SHARES, action: low + SHARES * (high - low)}
    return pd.DataFrame(columns | {"terminal": SHARES == 1})


@pytest.mark.parametrize(
    ("old", "new", "right"),
    [
        ("W", "kW", (0.001, 0)),
        ("K", "°C", (1, -273.15)),
        ("deg F", "C", (5 / 9, -160 / 9)),
        ("%", "-", (0.01, 0)),
        ("m3/h", "L/s", (1 / 3.6, 0)),
        ("KW", "kW", (1, 0)),
        *((old, new, None) for old, new in (("kW", "kWh"), ("Hz", "rpm"), ("barg", "psig"))),
        *((old, "W", None) for old in ("dBm", "9**9**9**9", "(")),
    ],
)
def test_conversions(old, new, right):
    assert conversion(old, new) == pytest.approx(right)


def test_the_source_is_converted_to_the_targets_units():
    target = log(1, 3, "action (kW)", "obs (°C)")
    both = pair(target, log(1000, 3000, "action (W)", "obs (K)", 293.15))
    assert_allclose(both.source.observations, both.target.observations, atol=1e-4)
    assert_allclose(both.source.actions, both.target.actions, rtol=1e-6)
    assert both.source.action_titles == ("action (kW)",) and "converted to °C" in both.warnings[0]
    with pytest.raises(InputError, match=r"'action \(kW\)' but the source has 'action \(A\)'"):
        pair(target, log(action="action (A)"))
    with pytest.raises(InputError, match="look like differences"):
        pair(target, log(seen="obs (K)"))


@pytest.mark.parametrize(
    ("target", "source"),
    [((0.4, 0.6), (0, 100)), ((0.4, 0.6), (30, 70)), ((30, 70), (0, 1)), ((0, 50), (-1, 1))],
)
def test_a_percentage_against_a_fraction_is_refused(target, source):
    with pytest.raises(InputError, match=r"different scales: 'action' runs .* --action-scale"):
        pair(log(*target), log(*source))


@pytest.mark.parametrize(
    ("target", "source", "doubtful"),
    [
        ((0.49, 0.51), (0, 1), False),
        ((44, 46), (0, 100), False),
        ((0.3, 0.9), (0, 20), False),
        ((-0.5, 0.5), (-50, 50), True),
        ((0.001, 0.01), (0, 1), True),
    ],
)
def test_narrow_logs_beside_a_simulator_that_explores_are_not(target, source, doubtful):
    assert bool(pair(log(*target), log(*source)).warnings) == doubtful


def test_observations_that_lie_far_apart_are_named():
    assert "'obs' runs from 20 to 21 in" in pair(log(), log(offset=293)).warnings[0]


def test_stated_bounds_and_scale():
    both = pair(log(), log(25, 75), action_bounds="0:1", action_scale="source=0:100")
    assert_allclose(both.source.actions, both.target.actions, rtol=1e-6)
    assert both.source.action_bounds.tolist() == both.target.action_bounds.tolist() == [[0], [1]]
    assert pair(log(), log(0, 101), action_bounds=(0, 100)).source.actions.max() == 100
    two = log(action="action_b").assign(action_a=5.5)
    assert load(two, action_bounds="a=0:9,b=-1:1").action_bounds.tolist() == [[-1, 0], [1, 9]]
    for settings, cause in (
        ({"action_bounds": "0:1"}, "runs from 25 to 75, beyond"),
        ({"action_bounds": "0:1,0:2"}, "does not fit the actions"),
        ({"action_bounds": "1:0"}, "LOW:HIGH"),
        ({"action_scale": "0:1"}, "needs action_bounds"),
        ({"action_bounds": "0:1", "action_scale": "0:1"}, "Most actions of source lie outside"),
        ({"action_bounds": "0:1", "action_scale": "sim=0:1"}, "names 'sim'"),
    ):
        with pytest.raises(InputError, match=cause):
            pair(log(), log(25, 75), **settings)


def test_a_replay_buffers_actions_are_known_to_be_scaled():
    buffer = layouts.sb3(known.play(0), 2)
    stored = load(buffer)
    assert "scaled to ±1" in stored.warnings[-1]
    real = load(buffer, action_scale="-1:1", action_bounds="0:4")
    assert_allclose(real.actions, 2 * stored.actions + 2, atol=1e-6)
    assert real.warnings == stored.warnings[:-1]


def test_periods_are_converted_where_nothing_is_in_doubt():
    fine, valve = zone(61, "5min"), "actions=Valve"
    source = pair(zone(), fine, columns=valve).source
    assert_allclose(
        source.actions[:, 0], fine["Valve (%)"][:60].values.reshape(-1, 3).mean(1), 1e-6
    )
    assert_allclose(source.next_observations[:, 0], fine["T_zone (°C)"][3::3], 1e-6)
    for other in (fine.assign(reward=1.5), zone(every="1h"), zone(every="6min")):
        with pytest.raises(InputError, match=r"900 s in the target .* --resample"):
            pair(zone(), other, columns=valve)
    assert pair(zone(), zone(every="1h"), columns=valve, resample="1h").target.period == 3600
    bare = pair(log().assign(time=SHARES * 37), log().assign(time=SHARES * 3.7))
    assert "0.1 apart, and those of the target 1" in bare.warnings[0]


def test_a_collected_source_with_no_titles_or_period_passes():
    target = load(zone(), columns="actions=Valve")
    bare = {"observation_titles": (), "action_titles": (), "period": None, "interpretation": None}
    both = pair(zone(), replace(target, **bare), columns="actions=Valve")
    assert (both.source.fingerprint(), both.warnings) == (target.fingerprint(), [])


def test_a_role_must_be_in_one_dataset_and_in_all_that_need_it():
    roles = "actions=Valve; episode=Run; costs=Alarm"
    both = pair(zone().assign(Alarm=1), zone().assign(Run=np.arange(288) // 96), columns=roles)
    assert (both.target.costs.sum(), both.source.costs, both.source.episodes) == (287, None, 3)
    with pytest.raises(InputError, match=r"No dataset has .* 'Run' for episode"):
        pair(zone().assign(Alarm=1), zone(), columns=roles)
    with pytest.raises(InputError, match="no array for costs"):
        pair(arrays(), arrays(), columns="costs=Alarm")
    with pytest.raises(InputError, match="source: It has no column 'Valve' for actions"):
        pair(zone(), zone().drop(columns="Valve (%)"), columns=roles)
    with pytest.raises(InputError, match="no column 'Run' for episode"):
        load(zone(), columns=roles)


def test_lerobots_joints_are_matched_by_name(tmp_path):
    def folder(name, joints):
        rows = [
            {"observation.state": [ord(j) + t / 8 for j in joints], "action": 0.5} for t in range(5)
        ]
        containers.write_parquet(tmp_path / name / "data/0.parquet", rows)
        features = {"observation.state": {"dtype": "float32", "names": {"motors": list(joints)}}}
        (tmp_path / name / "meta").mkdir()
        info = {"codebase_version": "v3.0", "fps": 50, "features": features}
        (tmp_path / name / "meta/info.json").write_text(json.dumps(info))
        return tmp_path / name

    both = pair(folder("a", "xyz"), folder("b", "zxy"))
    assert both.source.observations[0].tolist() == [120, 121, 122] and both.source.period == 0.02
    assert "were taken, in order, as" in " ".join(pair(tmp_path / "a", folder("c", "xyw")).warnings)

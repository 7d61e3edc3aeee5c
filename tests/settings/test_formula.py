"""Formulas: their values by hand, on arrays and on tensors, and what is refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import adaptlam
from adaptlam.data.formula import Formula, Steps, with_formulas
from adaptlam.data.pair import Pair
from adaptlam.settings.spec import make_spec

TABLE = pd.DataFrame(
    {
        "episode": [0, 0, 0, 1, 1],
        "obs_Temp (°C)": [20.0, 22, 25, 18, 19],
        "obs_TIC-1.SP": [21.0, 21, 24, 24, 20],
        "Valve (%)": [10.5, 30, 0, 50, 40],
    }
)
LOG = adaptlam.load(TABLE, columns="actions=Valve")
LAYOUT = Pair(LOG, LOG).layout


def rewards(text, data=LOG):
    make_spec({"reward": text})
    return with_formulas(data, replace(LAYOUT, reward=text)).rewards.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-(next.obs_Temp - next.`obs_TIC-1.SP`)**2 - 0.1*Valve", [-2.05, -4, -6]),
        ("`obs_Temp (°C)` + temp + obs[0] − 3*obs_temp", [0, 0, 0]),
        ("Valve - previous.Valve + 100 * (temp - previous.obs[0])", [0, 219.5, 0]),
        ("where(20 <= temp < 22, action, -1)", [10.5, -1, -1]),
        ("(temp > 19) & (Valve > 20) or not next.temp > 19", [0, 1, 1]),
        ("min(temp, Valve, 19) + max(1, 2) + clip(temp, 19, 21)", [32.5, 42, 39]),
        ("sqrt(abs(-temp**2)) / exp(log(temp)) + temp % 4", [1, 3, 3]),
        ("where(Valve > 20, log(Valve - 20), 0)", [0, np.log(10), np.log(30)]),
        ("2", [2, 2, 2]),
    ],
)
def test_values_worked_by_hand(text, expected):
    assert rewards(text) == pytest.approx(expected, abs=1e-5)
    earlier = [0, 0, 2]
    parts = LOG.observations, LOG.actions, LOG.next_observations
    parts = *parts, LOG.observations[earlier], LOG.actions[earlier]
    steps = Steps(*(torch.tensor(part, dtype=torch.float64) for part in parts))
    assert Formula("reward", text, LAYOUT)(steps, torch).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "-(next.Tenp - 21)**2",
            r"has next.Tenp\. No observation .* named 'Tenp'.*obs_Temp \(°C\)",
        ),
        ("next_temp", "Write next.temp"),
        ("next.Valve", "does not know the next action"),
        ("obs[2]", "named 'obs.2.'"),
        ("1 + 2 / (temp - 22)", r"2 / \(temp - 22\) is inf where temp = 22"),
        (
            "where(temp > 99, 1 / 0, log(Valve - 20))",
            r"log\(Valve - 20\) is nan where Valve = 10.5",
        ),
        ("exp(10 * temp)", r"exp\(10 \* temp\) is 7.2.*e\+86"),
        ("9**9**9**9", "is inf"),
        ("temp ^ 2", r"power as \*\*"),
        ("temp > 1 & Valve < 2", "Write and"),
        ("temp # - Valve", "has a #"),
        ("-(temp - 21", "cannot be read"),
        ("Temp (°C) - 1", "backticks"),
        ("np.abs(temp)", "Did you mean 'abs'"),
        ("clip(temp, 1)", "takes 3 values"),
        ("__import__('os').getcwd()", "is not allowed"),
        ("temp.__class__", "named 'temp.__class__'"),
        ("[temp for temp in obs]", "is not allowed"),
        ("1e999", "is not allowed"),
        ("-" * 1500 + "1", "at most 300"),
        ("1" + "+1" * 200, "at most 300"),
        ("1" + " " * 2000, "at most 2,000 characters"),
        ("(" * 900 + "1" + ")" * 900, "cannot be read"),
        ("0 < (0 < temp < 1) < 1", "too many comparisons"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_pointed_at(text, words):
    with pytest.raises(adaptlam.InputError, match=words):
        rewards(text)


def test_the_deepest_formula_within_the_limits_is_evaluated():
    assert rewards("-" * 298 + "temp") == [20, 22, 18]


def test_a_trip_with_no_next_observation_is_not_charged_for_another_episodes_start():
    table = TABLE.assign(terminated=[0, 1, 0, 0, 1], episode=[0, 0, 1, 1, 1])
    table = table.assign(**{"next_obs_Temp (°C)": [22.0, 25, 18, 19, 0]})
    table["next_obs_TIC-1.SP"] = [21.0, 24, 24, 20, 0]
    found = with_formulas(
        adaptlam.load(table, columns="actions=Valve"), replace(LAYOUT, reward="next.temp")
    )
    assert found.rewards.tolist() == [22, 22, 18, 19, 19]
    assert "2 terminal steps have no next observation" in found.warnings[-1]

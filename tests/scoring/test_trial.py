"""Measuring a trial, against plants whose true gain is known."""

import numpy as np
import pandas as pd
import pytest

import adaptlam
from adaptlam.assessment import measuring, verdict
from adaptlam.assessment.trial import Contest
from adaptlam.data import splits
from adaptlam.data.formula import terms_of, with_formulas
from adaptlam.data.io import save
from adaptlam.data.pair import Layout
from adaptlam.jobs.inputs import prepare
from adaptlam.report import assessment
from adaptlam.runs.assessment import ActionTest, Assessment, Forecast, TrialPlan
from tests import plant
from tests.commands import invoke

DAY = 12
COLUMNS = "observations=Room; actions=Valve; disturbances=Outside; rewards=Gain; controller=Mode"


def table(modes, cold, gain=0.5, seed=0, noise=0.3):
    """A day of each mode. A degree of `cold` costs 1 a step, and RL earns `gain` more a step."""
    rng, rows = np.random.default_rng(seed), DAY * len(modes) + 1
    modes, cold = (np.append(np.repeat(x, DAY), x[-1]) for x in (modes, cold))
    luck = noise * np.resize(np.repeat(rng.normal(size=rows), DAY), rows)
    return pd.DataFrame(
        {
            "Timestamp": pd.date_range("2026-01-01", periods=rows, freq="2h"),
            "Room": rng.normal(size=rows),
            "Outside": -cold,
            "Valve": rng.normal(size=rows),
            "Gain": -cold + gain * (modes == "RL") + luck,
            "Mode": modes,
        }
    )


def contest(logs):
    logs, names = adaptlam.load(logs, columns=COLUMNS), ("Room", "Outside")
    layout = Layout("vector", (2,), "continuous", 1, observation_names=names, disturbances=(1,))
    return Contest(logs, layout, DAY, logs.controllers == "RL", logs.controllers == "PI")


def cold_week(seed, **options):
    """Three weeks of PI, and then a trial in a week that is two degrees colder."""
    cold = np.random.default_rng([seed, 1]).normal(size=28) + np.repeat([0, 2], [21, 7])
    return table(["PI"] * 21 + ["RL"] * 7, cold, seed=seed, **options)


def test_a_cold_week_is_not_held_against_the_policy():
    found = contest(cold_week(0, noise=0))
    assert found.earned(found.logs.rewards).mean < found.logs.rewards[: 21 * DAY].mean() * DAY - 10
    assert found.gain(found.logs.rewards).mean == pytest.approx(0.5 * DAY, abs=1e-3)
    assert found.adjusted_for == ["Outside"]


def test_the_interval_holds_the_true_gain_nine_times_in_ten():
    found = [contest(cold_week(seed)) for seed in range(60)]
    ends = np.array([own.gain(own.logs.rewards).interval for own in found])
    assert 0.85 <= np.mean((ends[:, 0] <= 0.5 * DAY) & (ends[:, 1] >= 0.5 * DAY)) < 1
    assert np.median(np.ptp(ends, axis=1)) < 12


def test_a_trial_of_the_planned_length_usually_settles_it():
    past = contest(table(["PI"] * 21 + ["RL"] * 4, np.zeros(25), noise=0.5))
    turns = past.episodes_needed(0.5 * DAY, 0, verdict.MARGIN)

    def settled(turns):
        modes = ["PI"] * 21 + ["RL", "PI"] * turns
        trials = (contest(table(modes, np.zeros(len(modes)), 0.5, k, 0.5)) for k in range(30))
        return np.mean([verdict.compare(t.gain(t.logs.rewards)) == "better" for t in trials])

    assert settled(turns) >= 0.7 and settled(max(turns // 3, 4)) < 0.6
    assert past.episodes_needed(0.01, 0, verdict.MARGIN) is None


def test_an_episode_that_trips_earns_only_until_it_does():
    lengths = [10] * 6 + [3, 5] * 3
    rows = sum(lengths)
    ends, own = np.isin(np.arange(rows), np.cumsum(lengths) - 1), np.arange(rows) >= 60
    arrays = dict.fromkeys(("observations", "actions"), np.linspace(0, 1, rows)[:, None])
    arrays |= {"next_observations": np.roll(arrays["actions"], -1), "rewards": np.ones(rows)}
    logs = adaptlam.load(arrays | {"terminals": ends & own, "timeouts": ends & ~own})
    found = Contest(logs, Layout("vector", (1,), "continuous", 1), 10, own, ~own)
    assert found.gain(logs.rewards).mean == pytest.approx(4 - 10)


def judged(verdict_="unclear", **fields):
    known = {"reasons": (), "advice": "", "estimate": 1, "interval": (0, 2), "logged": 0}
    known |= {"horizon": DAY, "period": 7200, "basis": "model", "target": "logs"}
    return Assessment(verdict=verdict_, **known | fields)


@pytest.mark.parametrize(("earlier", "held"), [((4, 8), True), ((14, 18), False)])
def test_whether_the_earlier_estimate_held(earlier, held):
    # It was for episodes of twice the length.
    before = judged(gain_interval=2 * np.array(earlier), horizon=2 * DAY)
    found = measuring.against_earlier(judged(gain_interval=(6, 12)), before)
    assert found == {"expected_gain": earlier, "held": held}


def test_the_advice_follows_its_own_forecast():
    def advised(chance, **fields):
        forecast = Forecast(transitions=9, interval_width=1, chance_better=chance)
        return verdict.advice(judged(forecast=forecast, **fields))

    assert "log more episodes" in advised(0.8)
    assert "log more" not in advised(0.05) + advised(0.05, within_limit=False)
    test = ActionTest(column="Valve", variation=0, gain=(0, 2), size=10, steps=200)
    said = advised(0.05, plan=TrialPlan(episodes=7, dither=(test,)))
    assert "7 turns of 24 hours (14 days for both)" in said and "add +10 or −10 to Valve" in said


@pytest.mark.parametrize(
    "formula",
    [
        "-(next.Room - Outside)**2 - 0.5 * Valve",
        "1 - (Room + (Valve > 0) - 2 % Outside) / 3",
        "2 * -(Room - -Valve) - -abs(Valve)",
    ],
)
def test_a_reward_s_terms_add_up_to_it(formula):
    logs = adaptlam.load(cold_week(0), columns=COLUMNS)
    names = {"observation_titles": logs.observation_titles, "action_titles": logs.action_titles}
    layout = Layout("vector", (2,), "continuous", 1, reward=formula, **names)
    terms = [term.of_rows(logs) for _, term in terms_of(layout)]
    assert terms[1:] and sum(terms) == pytest.approx(with_formulas(logs, layout).rewards, abs=1e-4)


def test_the_names_survive_every_way_to_store_and_to_cut_the_logs(tmp_path):
    log = cold_week(0)
    log.loc[3, "Mode"] = " pi "
    log.to_csv(tmp_path / "a.csv", index=False)
    logs = adaptlam.load(tmp_path / "a.csv", columns=COLUMNS)
    assert np.unique(logs.controllers, return_counts=True)[1].tolist() == [21 * DAY, 7 * DAY]
    for name in ("a.npz", "a.h5"):
        save(logs, tmp_path / name)
        assert (adaptlam.load(tmp_path / name).controllers == logs.controllers).all()
    longer = adaptlam.load(tmp_path / "a.csv", columns=COLUMNS, resample="4h")
    assert (longer.controllers == logs.controllers[::2]).all()
    assert np.count_nonzero(splits.at_most(logs, 100, 0).controllers == "RL") == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "PID"}, "No row of target is by 'PID'. Name one of PI, RL"),
        ({"columns": COLUMNS.replace("=Mode", "=Timestamp")}, "at most 20 controllers"),
        (
            {"columns": COLUMNS.replace("controller=", "ignore="), "baseline": "PI"},
            "controller=NAME",
        ),
    ],
)
def test_refusals(options, message):
    with pytest.raises(adaptlam.InputError, match=message):
        prepare(cold_week(0), cold_week(1), {"columns": COLUMNS} | options)


def steered(gain, rows, seed, name):
    """The small linear plant under proportional control, with a little dither."""
    rng, state, found = np.random.default_rng(seed), np.zeros(2), []
    for step in range(rows):
        valve = np.ravel(gain(state))[0] if callable(gain) else 0.3 * rng.normal() - gain * state[0]
        found.append([pd.Timestamp("2026-01-01") + pd.Timedelta(minutes=step), *state, valve, name])
        state = [0.7 * state[0] + 0.4 * valve + 0.1, 0.5 * state[1] + 0.3 * state[0]]
        state += rng.normal(0, 0.05, 2)
    return pd.DataFrame(found, columns=["Timestamp", "obs_0", "obs_1", "action", "Mode"])


@pytest.mark.slow
def test_a_policy_is_known_by_its_actions_and_its_measurement_outranks_the_model(tmp_path):
    old, run = steered(-0.3, 400, 0, "").drop(columns="Mode"), tmp_path / "run"
    old.to_csv(history := tmp_path / "old.csv", index=False)
    np.savez(source := tmp_path / "source.npz", **plant.columns(1000, 1, offset=0.1))
    options = plant.QUICK | {"reward": "-abs(next.obs[0]) - 0.01 * abs(action)", "horizon": 20}
    result = adaptlam.train(history, source, out=run, lam=0.5, **options | {"steps": 300})
    shown = {row[0]: row[1:] for row in assessment.table(result.assessment)}
    assert sum(t.policy for t in result.assessment.terms) == pytest.approx(
        result.assessment.estimate
    )
    assert list(shown)[1:3] == ["-abs(next.obs[0])", "-0.01 * abs(action)"]

    own = steered(adaptlam.load_policy(run).act, 200, 1, "new")
    others = steered(-0.6, 200, 2, "other")
    pd.concat([own, others.assign(Timestamp=others["Timestamp"] + pd.Timedelta(days=1))]).to_csv(
        trial := tmp_path / "trial.csv", index=False
    )
    flags = "--target", history, "--target", trial, "--columns", "controller=Mode"
    assert "Say which made those with --baseline" in invoke("assess", run, *flags, status=2).stderr
    said = invoke("assess", run, *flags, "--baseline", "PI", "--report", tmp_path / "a.html").stdout
    assert "Better: the policy beat PI in the trial" in said and "earlier estimate" in said
    assert 'id="trial"' in (tmp_path / "a.html").read_text()

    given = {"target": [history, trial], "columns": "controller=Mode", "baseline": "PI"}
    found = adaptlam.assess(run, **given)
    assert (found.basis, found.trial.tried) == ("trial", "new")
    assert found.estimate == pytest.approx(
        20 * np.mean(-own["obs_0"][1:].abs().to_numpy() - 0.01 * own["action"][:-1].abs()), rel=0.02
    )
    named = adaptlam.assess(run, tried="other", **given)
    assert (named.verdict, named.trial.held) == ("worse", False)
    assert result.assessment.verdict != "worse"

    # Another controller is judged in the model, against the baseline's rows alone.
    fresh = adaptlam.assess(lambda seen: -seen[:, :1], source=source, **given | options)
    assert fresh.basis == "model" and "name it with --tried" in fresh.reasons[-1]
    assert fresh.logged == pytest.approx(result.assessment.logged, rel=0.03)

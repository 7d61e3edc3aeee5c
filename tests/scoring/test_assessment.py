"""Assessments on a plant whose true returns and costs are simulated here."""

from dataclasses import replace

import numpy as np
import pytest

import adaptlam
from adaptlam.assessment.assessor import Assessor
from adaptlam.data.pair import Pair
from adaptlam.dynamics.episodes import Episodes, horizon_of
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from tests import plant, samples

pytestmark = pytest.mark.slow

ALARM = 0.4


def hold(level):
    return lambda seen: ((level - 0.7 * seen[:, :1]) / 0.4).clip(-1, 1)


def wander(seen, rng=np.random.default_rng(0)):  # noqa: B008
    return rng.uniform(-1, 1, (len(seen), 1))


def truth(policy, steps=10):
    """The mean return and the mean count of alarms."""
    rng = np.random.default_rng(1)
    level, totals = rng.uniform(-1, 1, (4000, 1)), np.zeros(2)
    for _ in range(steps):
        level = 0.7 * level + 0.4 * policy(level) + rng.normal(0, 0.05, level.shape)
        totals += -np.abs(level).mean(), (level > ALARM).mean()
    return totals


def with_alarms(data):
    return replace(data, costs=(data.next_observations[:, 0] > ALARM).astype("f4"))


LOGS = replace(with_alarms(plant.logs(300, 0)), observation_names=("level", "lag"))
SOURCE = with_alarms(plant.logs(3000, 1, offset=0.1, gain=1.5))
MODELS = Models(Plant(Pair(LOGS, SOURCE).layout))


def assessor(target=LOGS, sources=(SOURCE,), **options):
    return Assessor(target, sources, MODELS, ["logs", "a", "b"], **options)


def no_costs(data):
    return replace(data, costs=None)


USUAL = assessor(max_cost=1)


def holds(interval, value):
    return interval[0] <= value <= interval[1]


@pytest.mark.parametrize(
    ("policy", "verdict", "within"),
    [(hold(0), "better", True), (hold(0.8), "worse", False), (wander, "unclear", False)],
)
def test_the_verdict_the_return_and_the_cost_are_the_true_ones(policy, verdict, within):
    found, (earned, alarms) = USUAL.assess(policy), truth(policy)
    assert (found.verdict, found.within_limit) == (verdict, within)
    assert holds(found.interval, earned) and np.ptp(found.interval) < 2.8
    assert holds(found.cost_interval, alarms) and found.cost == pytest.approx(alarms, abs=0.7)
    assert found.logged == pytest.approx(LOGS.rewards.sum() / 30, rel=1e-5)
    assert found.logged_cost == pytest.approx(LOGS.costs.sum() / 30)


def test_logs_that_stop_early_are_compared_over_a_whole_episode():
    found = assessor(no_costs(LOGS), given_horizon=50).assess(hold(0.45))
    assert found.logged == pytest.approx(truth(wander, 50)[0], rel=0.15)
    assert holds(found.interval, truth(hold(0.45), 50)[0])
    assert found.verdict == "worse" and "by 40 on average" in found.reasons[1]


def test_a_last_episode_that_was_cut_does_not_lower_the_logged_total():
    found = assessor(no_costs(LOGS).take(np.arange(52))).assess(hold(0))
    assert found.logged == pytest.approx(LOGS.rewards[:50].sum() / 5, rel=1e-5)


def test_a_log_without_a_stop_is_cut_into_episodes():
    endless = replace(LOGS, truncated=np.arange(300) == 299)
    assert horizon_of(endless, SOURCE) == 300
    assert Episodes.of(endless, 70).first.tolist() == [0, 70, 140, 210]


def test_episodes_that_all_failed_do_not_show_the_time_limit():
    ends = np.isin(np.arange(20), [1, 4, 8, 13, 19])
    falls = replace(LOGS.take(np.arange(20)), terminated=ends, truncated=ends & False)
    assert horizon_of(falls, SOURCE) == 10


def test_terminals_at_one_length_are_the_time_limit_whatever_is_given():
    clocked = replace(LOGS, terminated=np.arange(300) % 5 == 4, truncated=np.zeros(300, bool))
    assert [horizon_of(clocked, SOURCE, given) for given in (None, 3, 50)] == [5, 3, 5]
    assert not clocked.tripped.any()


def test_the_horizon_does_not_depend_on_the_order_of_the_sources():
    rows = np.flatnonzero(np.arange(300) % 10 < np.append(8, np.resize([3, 4, 5], 29)).repeat(10))
    logs = no_costs(LOGS).take(rows)
    logs = replace(logs, terminated=logs.truncated, truncated=logs.terminated)
    endless = replace(plant.unrelated(300, 4), truncated=np.arange(300) == 299)
    assert [assessor(logs, s).horizon for s in ([endless, SOURCE], [SOURCE, endless])] == [10, 10]


def narrow_logs(rows):
    """The valve stays shut, so nothing shows what it does."""
    found = plant.columns(rows, 2, gain=0)
    return adaptlam.load(found | {"actions": found["actions"] * 1e-3})


def test_a_wrong_gain_that_the_logs_cannot_show_does_not_pass_for_better():
    def backward(seen):
        return -hold(0)(seen)

    logs, reversed_valve = narrow_logs(200), plant.logs(2000, 3, gain=-1, offset=0.15)
    found = assessor(logs, [reversed_valve]).assess(backward)
    assert truth(backward)[0] < found.logged
    assert found.verdict == "unknown"
    assert found.uncovered[0].column == "action"
    assert found.uncovered[0].logged == pytest.approx((-1e-3, 1e-3), abs=1e-4)


def test_more_logs_narrow_the_interval_as_forecast():
    half, whole = (assessor(no_costs(LOGS).take(np.arange(n))).assess(wander) for n in (150, 300))
    assert half.forecast.transitions == 300
    assert half.forecast.interval_width == pytest.approx(np.ptp(whole.interval), rel=0.35)
    assert half.forecast.interval_width < 0.9 * np.ptp(half.interval)


def test_the_source_that_predicts_the_logs_best_is_used():
    found = assessor(no_costs(LOGS).take(np.arange(60)), [plant.unrelated(300, 4), SOURCE])
    assert found.assess(hold(0)).source == "b"


def test_actions_that_no_data_has_tried_are_unknown_unless_they_clearly_lose():
    found = USUAL.assess(lambda seen: -9 * np.sign(seen[:, 0]))
    assert (found.verdict, found.within_limit) == ("unknown", False)
    roomy = assessor(max_cost=1000).assess(lambda seen: -9 * np.sign(seen[:, 0]))
    assert roomy.cost_interval[1] < 1000 and roomy.within_limit is False
    assert USUAL.assess(lambda seen: np.full(len(seen), 9)).verdict == "worse"


def test_the_replay_follows_a_held_out_episode():
    level = next(shown for shown in USUAL.assess(hold(0)).replay if shown.column == "level")
    episodes = LOGS.next_observations[:, 0].reshape(-1, 10)
    assert np.abs(episodes - level.logged).max(axis=1).min() < 1e-5
    assert level.predicted == pytest.approx(level.logged, abs=0.2)
    assert level.policy[3:] == pytest.approx([0] * 7, abs=0.25)


def test_a_controller_can_keep_state():
    batches = []
    USUAL.assess(lambda seen: batches.append(seen) or np.zeros(len(seen)))
    assert len(batches) == 10
    assert batches[1][:, 0] == pytest.approx(0.7 * batches[0][:, 0], abs=0.3)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda seen: seen, r"shape \(\d+, 1\), not ndarray"),
        (lambda seen: None, "not NoneType"),
        (lambda seen: seen[:, 0] * np.nan, "finite actions"),
    ],
)
def test_a_function_that_gives_no_actions_is_refused(policy, message):
    with pytest.raises(adaptlam.InputError, match=message):
        USUAL.assess(policy)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"shape": (36, 36, 3)}, "images"),
        ({"rows": 30}, "30 transitions"),
        ({"length": 1}, "one step"),
    ],
)
def test_data_that_cannot_be_modelled_is_unknown(options, reason):
    data = samples.arrays(**{"rows": 60} | options)
    found = adaptlam.assess(lambda seen: np.zeros(len(seen)), data, data)
    assert (found.verdict, found.basis) == ("unknown", "logs") and reason in found.reasons[0]
    assert found.estimate == pytest.approx(adaptlam.load(data).returns().mean())

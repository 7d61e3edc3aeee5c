"""Logs that invite a wrong verdict, on a vessel whose true returns are simulated."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import adaptlam
from adaptlam.assessment.estimates import EstimatedTotal
from adaptlam.dynamics.episodes import Episodes
from adaptlam.jobs.inputs import prepare
from experiments.misleading import kinds
from experiments.misleading.kinds import Case, pid
from experiments.misleading.process import as_policy

pytestmark = pytest.mark.slow

VESSEL = kinds.vessel(0)
CASES = kinds.misleading(VESSEL) | kinds.honest(VESSEL)
# With fewer episodes, a fold can hold most of the trips on one side, and the check then fails.
TRIPS = "Trips on both sides, none in the simulator"
CASES[TRIPS] = replace(CASES[TRIPS], episodes=60)


def assessor_of(case, logs=None, memory="auto"):
    options = {"algo": "iql", "horizon": case.horizon, "memory": memory}
    inputs = prepare(logs or case.logs(0), case.source(0), options)
    return inputs.assessor(inputs.models())


@cache
def assessor(kind):
    return assessor_of(CASES[kind])


def judge(kind, policy):
    """The assessment, and the true gain."""
    case = CASES[kind]
    controller = case.policies[policy]
    gain = np.mean(case.plant.returns(controller) - case.plant.returns(case.logged))
    return assessor(kind).assess(as_policy(controller, case.plant.levels)), gain


@pytest.mark.parametrize(
    ("kind", "policy", "reason"),
    [
        ("Valve never moved, gain reversed", "P 0.12", "moves action far beyond"),
        ("Weak P control with no dither, gain reversed", "P 0.25", "action"),
        ("Two valves always moved together", "second", "relies on an effect of action"),
        ("One of two valves never moved", "both", "moves action 1 far beyond"),
        ("A valve position never used", "P 0.45", "whose effect the logs do not show"),
        ("A valve that turns back beyond the logged range", "P 0.25", "far beyond"),
        ("Unlogged load, half cancelled", "P 0", "reacts to an unlogged disturbance"),
        ("Trips logged as time-outs", "hold 1.9", "marked as time-outs"),
        ("A trip that the logs never reach", "hold 1.9", "may have a limit there"),
        ("Only the survivors were cut short", "hold 0", "cannot tell when a held-out episode"),
        ("Wear from moves, which the simulator omits", "P 0.7", "falls when action moves"),
    ],
)
def test_a_worse_policy_that_the_logs_cannot_judge_is_unknown(kind, policy, reason):
    found, gain = judge(kind, policy)
    assert gain < -3
    assert found.verdict == "unknown" and reason in " ".join(found.reasons)


@pytest.mark.parametrize(
    ("kind", "policy"),
    [
        ("Plain P control, exact simulator", "P 0.25"),
        ("Plain PID, gain 25% off", "P 0.25"),
        ("Two valves always moved together", "both"),
        ("One of two valves never moved", "first"),
        ("A valve position never used", "P 0.12"),
        ("Wear from moves, which the simulator omits", "P 0.12"),
    ],
)
def test_a_gain_that_rests_on_what_the_logs_did_test_is_better(kind, policy):
    found, gain = judge(kind, policy)
    assert (found.verdict, found.tests) == ("better", ())
    assert found.gain_interval[0] < gain < found.gain_interval[1]


def test_silent_logs_give_unknown_even_where_the_model_sees_a_loss():
    """In truth the valve is reversed, so this policy is the better one."""
    case, backward = CASES["Weak P control with no dither, gain reversed"], pid(-0.02)
    assert case.plant.returns(backward).mean() > case.plant.returns(case.logged).mean()
    found = assessor("Weak P control with no dither, gain reversed").assess(as_policy(backward))
    assert found.verdict == "unknown" and "the logs leave open" in found.reasons[0]
    assert found.tests[0].gain[0] < -1 and found.tests[0].variation < 1e-3


@pytest.mark.parametrize(
    ("kind", "policy"),
    [("Valve never moved, gain tripled", "P 0.12"), ("Unlogged load, under PI control", "P 0.7")],
)
def test_the_advised_test_settles_it(kind, policy):
    case, (_, gain) = CASES[kind], judge(kind, policy)
    found = assessor_of(case, memory=0).assess(as_policy(case.policies[policy]))
    (test,) = found.tests
    assert f"add +{test.size:g} or −{test.size:g} to action" in found.advice
    assert f"{test.steps:,} steps" in found.advice and test.steps <= 500

    def tested(view):
        return case.logged(view) + test.size * view.rng.choice([-1, 1], len(view.x))

    old, new = case.logs(0), replace(case, logged=tested, episodes=-(-test.steps // VESSEL.steps))
    both = {name: np.concatenate([old[name], part]) for name, part in new.logs(1).items()}
    again = assessor_of(case, both, 0).assess(as_policy(case.policies[policy]))
    assert (found.verdict, again.verdict) == ("unknown", "better") and gain > 0


def test_a_discrete_test_names_the_choice():
    found, _ = judge("A valve position never used", "P 0.7")
    assert {test.size for test in found.tests} == {0, 4}
    assert "on a random 10% of 100 steps" in found.advice


@pytest.mark.parametrize(("policy", "verdict"), [("hold 0.6", "better"), ("hold 2.6", "worse")])
def test_limits_on_both_sides_are_learnt(policy, verdict):
    found, case = judge(TRIPS, policy)[0], CASES[TRIPS]
    true = case.plant.returns(case.policies[policy]).mean()
    assert found.verdict == verdict and found.estimate == pytest.approx(true, abs=3)
    model = assessor(TRIPS).model

    def ends(after):
        return model.endings.chance(model.source, torch.tensor(after)).numpy()

    assert ends(np.array([[58, 65], [62, 65], [78, 75], [82, 75]])) == pytest.approx(
        [1, 0, 0, 1], abs=0.3
    )


def test_a_time_limit_logged_as_a_terminal_shortens_no_episode():
    found, gain = judge("The time limit logged as a terminal", "P 0.12")
    assert found.gain_interval[0] < gain < found.gain_interval[1]
    assert found.verdict != "unknown" and np.mean(found.gain_interval) == pytest.approx(
        gain, abs=0.4
    )


def test_survivors_that_were_cut_short_count_in_the_logged_return():
    kind = "Only the survivors were cut short"
    case, logs = CASES[kind], adaptlam.load(CASES[kind].logs(0))
    assert len(Episodes.of(logs, case.horizon)) == 60
    true = case.plant.returns(case.logged).mean()
    found = assessor(kind).assess(as_policy(pid(0.3, level=1)), measured=EstimatedTotal(true))
    failures = logs.returns()[logs.terminated[logs.terminated | logs.truncated]]
    assert found.logged > failures.mean() + 1 and found.verdict == "unknown"


@pytest.mark.parametrize(
    ("dither", "reason"),
    [(0.14, "reacts to an unlogged disturbance"), (0.2, "the logs leave open")],
)
def test_a_gain_that_needs_the_logs_to_be_free_of_a_disturbance_is_not_better(dither, reason):
    """With more dither, enough of the valve's effect is left in the model to be corrected."""
    loaded = replace(VESSEL, load=0.3)
    logged = pid(0.3, forward=1 / VESSEL.gains[0], dither=dither)
    case, policy = Case(loaded, loaded, logged, episodes=48), as_policy(pid(0.5))
    assert assessor_of(case).assess(policy).verdict == "unknown"
    found = assessor_of(case, memory=0).assess(policy)
    assert found.gain_interval[0] > 0
    assert found.verdict == "unknown" and reason in found.reasons[0]

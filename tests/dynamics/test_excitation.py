"""What the logs show of each action, and which sources that leaves of use."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import adaptlam
from adaptlam.data.pair import Pair
from adaptlam.dynamics.excitation import Excitation
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from adaptlam.jobs.inputs import prepare
from adaptlam.prediction.predict import review_sources
from adaptlam.progress import Progress
from experiments.misleading import kinds
from experiments.misleading.kinds import Case, pid
from experiments.misleading.process import as_controller
from experiments.plants import FAMILIES
from tests import plant

pytestmark = pytest.mark.slow

VESSEL = kinds.vessel(0)
CASES = kinds.misleading(VESSEL)


def review(logs, source, **options):
    inputs = prepare(logs, source, {"algo": "iql"} | options)
    given = inputs.pair.target, inputs.sources, inputs.models(), Progress()
    return review_sources(*given)[0]


def reviewed(case, **options):
    return review(case.logs(0), case.source(0), **options)


def standard_error(found):
    return np.ptp(found.validation.excitation.gains[:, 0]) / 4


def test_under_random_actions_the_gain_and_its_error_are_those_of_least_squares():
    logs = plant.columns(400, 0, gain=0.7)
    found = review(logs, plant.columns(3000, 1))
    excitation = found.validation.excitation
    # The level moves by 0.4 for each unit of the valve in the source, and its noise is 0.05.
    error = 0.05 / (0.4 * logs["actions"].std() * np.sqrt(400))
    assert standard_error(found) == pytest.approx(error, rel=0.2)
    assert excitation.gains.mean() == pytest.approx(0.7, abs=3 * error)
    # The source's gain is allowed for too, whatever the logs say.
    assert excitation.factors[:, 0] == pytest.approx([1, 1 / 0.7], abs=0.08)
    assert not (excitation.late[0] or excitation.silent[0] or excitation.contradicted[0])


def test_a_late_effect_is_measured():
    """Half of the source's effect comes at once, and as much again a step later."""
    found = reviewed(CASES["A sluggish valve"], memory=0).validation.excitation
    assert found.gains.mean() == pytest.approx(0.5, abs=0.1) and 1 < found.late[0] < 1.4
    # With memory, the model has both halves.
    found = reviewed(CASES["A sluggish valve"]).validation.excitation
    assert found.gains.mean() == pytest.approx(1, abs=0.15)


def test_a_price_on_an_action_says_nothing_of_what_it_does():
    quiet = replace(VESSEL, fuel=200)
    assert reviewed(Case(quiet, quiet, pid(0, dither=0.001))).validation.excitation.silent[0]


def test_a_logged_valve_position_vouches_for_no_other_column():
    found = reviewed(CASES["Weak P control, gain reversed, with the valve's position logged"])
    assert found.validation.excitation.silent[0]
    # This dither is plain to see in the position, and lost in the temperature's noise.
    noisy = replace(VESSEL, element=1, noise=0.4)
    assert reviewed(Case(noisy, noisy, pid(0, dither=0.005))).validation.excitation.silent[0]
    for kind in ("with the valve's position logged", "behind a slow heater"):
        found = reviewed(CASES[f"Unlogged load, {kind}"])
        assert (found.contradicted, found.corrects, found.useless) == (True, False, False)


def test_a_dead_zone_in_another_place_is_corrected():
    servo = FAMILIES["servo"]
    assert review(servo.log(400, 313), servo.source(-1, 6000, 303)).corrects


@pytest.mark.parametrize(
    ("kind", "memory"),
    [
        ("Unlogged load, cancelled by the controller", "auto"),
        ("Unlogged load, under PI control", 0),
        ("Unlogged load, under PI control", "auto"),
    ],
)
def test_an_unlogged_disturbance_does_not_spoil_a_right_simulator(kind, memory, tmp_path):
    case, options = CASES[kind], plant.QUICK | {"steps": 400, "learning_rate": 1e-2}
    result = adaptlam.train(case.logs(0), case.source(0), out=tmp_path, memory=memory, **options)
    earned = case.plant.returns(as_controller(adaptlam.load_policy(tmp_path)), 200).mean()
    assert earned > 1.5 * case.plant.returns(case.logged).mean()
    if "PI" in kind and memory:
        # The past explains a PI's actions, so the logs seem to say nothing of their effect.
        assert result.memory and result.assessment.verdict in ("unknown", "unclear")
        return
    assert (result.policy.method, result.predicted.sources[0].corrected) == ("plain", False)
    assert "not predicted" in result.predicted.recommended.reason
    assert any("log whatever your controller reacts to" in line for line in result.warnings)
    assert "log whatever your controller reacts to" in result.assessment.advice


def test_a_reversed_source_gets_no_weight_unless_correcting_is_asked_for(tmp_path):
    data, options = (plant.logs(200, 0), plant.logs(1000, 1, gain=-1)), plant.QUICK | {"steps": 400}
    found = adaptlam.predict(*data, **plant.QUICK)
    assert (found.recommended.lam, found.sources[0].corrected) == (0, False)
    assert "--method corrected" in found.sources[0].reason
    adaptlam.train(*data, method="corrected", lam=1, out=tmp_path, **options)
    high, low = adaptlam.load_policy(tmp_path).act([[0.5, 0], [-0.5, 0]])[:, 0]
    assert (high < -0.3, low > 0.3) == (True, True)


def test_a_weaker_coupling_to_a_second_column_is_corrected():
    def coupled(rows, seed, strength):
        found = plant.columns(rows, seed)
        found["next_observations"][:, 1] += strength * found["actions"][:, 0]
        return found

    found = review(coupled(300, 0, 0.025), coupled(2000, 1, 0.075))
    assert (found.corrects, found.contradicted) == (True, False)


def test_a_source_with_twice_the_gain_is_still_corrected():
    found = review(plant.columns(300, 0), plant.columns(2000, 1, gain=2))
    assert (found.corrects, found.useless) == (True, False)


@pytest.mark.parametrize("noise", ["shuffled", "random walk"])
def test_a_right_reward_does_not_save_a_source_whose_moves_are_noise(noise):
    source, rng = plant.columns(2000, 1), np.random.default_rng(0)
    after = rng.permutation(source["next_observations"])
    if noise == "random walk":
        after = source["observations"] + rng.normal(0, 0.1, after.shape)
    paid = {"rewards": -np.abs(source["observations"][:, 0]), "next_observations": after}
    logs = plant.columns(300, 0)
    found = review(logs | {"rewards": -np.abs(logs["observations"][:, 0])}, source | paid)
    assert (found.useless, found.corrects) == (True, False)
    assert "are noise" in found.reason(None)


def test_a_source_of_another_plant_is_of_no_use():
    source = plant.columns(2000, 1)
    seen, valve = source["observations"], source["actions"]
    after = np.hstack([-0.9 * seen[:, 1:] + 0.4 * valve, 2 * seen[:, 1:] - 2 * seen[:, :1]])
    found = review(plant.columns(300, 0), source | {"next_observations": after})
    assert found.useless and "hardly better than guessing" in found.reason(None)


def test_a_source_that_stays_worse_than_guessing_gets_no_weight():
    found = review(plant.columns(300, 0), plant.columns(2000, 1, offset=0.5))
    assert found.corrects
    for errors in ([0.1, 1.07, 1.07], [4, 0.2, 0.2]):
        failed = replace(found, validation=replace(found.validation))
        vars(failed.validation).update(
            corrected_errors=np.array(errors),
            rescaled_errors=np.array(errors),
            given_errors=np.full(3, 5),
        )
        assert (failed.useless, failed.corrects) == (True, False)


def test_an_exact_source_of_a_noisy_plant_is_of_use():
    noisy = replace(VESSEL, decay=0.999, noise=0.4)
    assert not reviewed(Case(noisy, noisy, pid(0.05, dither=0.01))).useless


def test_with_no_dither_the_source_stands_in_only_as_far_as_it_is_right():
    def error(gain, simulator=VESSEL):
        return standard_error(reviewed(Case(replace(VESSEL, noise=0.01), simulator, pid(gain))))

    # A quarter of the plant's own response, over the controller's, may be mistaken for gain.
    own = 0.25 * (1 - VESSEL.decay) / VESSEL.gains[0]
    assert [error(0.1), error(0.02)] == pytest.approx([own / 0.1, own / 0.02], rel=0.5)
    assert error(0.1, replace(VESSEL, decay=VESSEL.decay - 0.15)) > 2.5 * error(0.1)


def test_an_effect_that_is_mostly_gone_everywhere_or_nearly_all_gone_at_the_logs_is_contradicted():
    logs, source = (adaptlam.load(plant.columns(n, 0, noise=0.01)) for n in (300, 2000))
    logs = replace(logs, actions=0.2 * logs.actions)
    model = Models(Plant(Pair(logs, source).layout)).of_target(logs, source)

    def contradicted(valve):
        def predict(inputs):
            return model.source.predict(model.plant.with_actions(inputs, valve(inputs[:, 2:])))

        own = {name: getattr(model, name) for name in ("plant", "source", "logs", "inputs")}
        corrected = SimpleNamespace(**own, predict=predict, errors=np.full((300, 3), 0.001))
        return Excitation.of(corrected).contradicted[0]

    assert [contradicted(lambda a, k=k: k * a) for k in (0.3, 0.5)] == [True, False]
    assert [contradicted(lambda a, k=k: a - k * a.clip(-0.2, 0.2)) for k in (0.9, 0.7)] == [
        True,
        False,
    ]


def test_a_right_source_is_not_corrected_for_what_its_model_misses_beyond_its_rows():
    def rows(count, low, high, offset=0.0):
        seen, valve = np.random.default_rng(count).uniform(low, high, (2, count, 2))
        after = seen + np.sin(4 * seen[:, ::-1]) * np.cos(3 * valve) + 0.5 * valve + offset
        arrays = {"observations": seen, "actions": valve, "next_observations": after}
        return arrays | {"rewards": -seen[:, 0], "terminals": np.arange(count) < 0}

    beyond = review(rows(400, 1, 3), rows(3000, -1, 1))
    assert beyond.validation.improvement.clear and not beyond.corrects and beyond.beyond_source
    assert not review(rows(400, -1, 1, offset=0.5), rows(3000, -1, 1)).beyond_source

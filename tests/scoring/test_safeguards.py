"""Each part of the verdict's caution, where no other part can stand in for it.

`python -m experiments.safeguards` removes them in turn, and checks that a test then fails.
"""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import adaptlam
from adaptlam.assessment import checks, verdict
from adaptlam.assessment.actions import Actions
from adaptlam.assessment.assessor import Assessor
from adaptlam.assessment.estimates import EstimatedTotal, modelled
from adaptlam.assessment.simulation import Simulation, Totals
from adaptlam.assessment.wear import Wear
from adaptlam.data.pair import Pair
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from adaptlam.runs.assessment import ActionTest
from tests import plant

LOGS, SOURCE = plant.logs(400, 0, noise=0.002), plant.logs(3000, 1, noise=0.002)
MODELS = Models(Plant(Pair(LOGS, SOURCE).layout))


def assessor(target=LOGS, source=SOURCE, **options):
    return Assessor(target, [source], MODELS, ["logs", "source"], **options)


EXACT = assessor()


def steer(seen):
    return (-1.75 * seen[:, :1]).clip(-1, 1)


def test_a_gain_must_clear_its_interval_with_room_to_spare():
    for part in ("sampling", "model", "other"):
        found = [
            verdict.compare(EstimatedTotal(mean, **{part: 1})) for mean in (1.4, 1.2, -1.2, -1.4)
        ]
        assert found == ["better", "unclear", "unclear", "worse"]


def test_the_models_part_has_the_jackknife_and_the_perturbations():
    own = np.array([[[0.0] * 4, [2.0] * 4]])
    # Two fits that give 0 and 2 have a jackknife variance of 1.
    assert modelled(Totals(own, np.zeros(2))).model == pytest.approx(1.645, abs=1e-3)
    assert modelled(Totals(0 * own, np.array([3.0, -3.0]))).model == pytest.approx(4.935, abs=1e-2)


def test_a_model_that_cannot_replay_the_logs_gives_unknown():
    """A hidden cycle brings the level back every five steps."""
    rng, logs = np.random.default_rng(0), plant.columns(400, 0)
    levels = np.tile(rng.normal(size=(40, 5, 2)), (1, 3, 1)) + rng.normal(0, 0.01, (40, 15, 2))
    seen, after = (levels[:, k : k + 10].reshape(400, 2) for k in (0, 1))
    cycling = adaptlam.load(logs | {"observations": seen, "next_observations": after})
    found = assessor(cycling).assess(steer)
    assert found.verdict == "unknown" and "naive guesses" in found.reasons[0]


def test_the_interval_allows_for_the_sources_own_model():
    """With an exact source and next to no noise, little else is left in it."""
    simulation = Simulation.run(
        EXACT.validation.perturbations, lambda *_: steer, EXACT._baseline.played.first, 10
    )
    for found in EXACT._estimates(simulation):
        assert found.other == pytest.approx(0.2 * EXACT._estimates(simulation)[1].mean, rel=0.02)


def test_a_source_that_has_proved_wrong_widens_the_perturbations():
    wrong = assessor(source=plant.logs(3000, 1, offset=0.4))
    assert (wrong.validation.perturbations.prior > 3 * EXACT.validation.perturbations.prior).all()


def test_steps_that_an_imitation_played_widen_the_gain():
    """The real controller may have done anything once the recording stopped."""
    longer = assessor(given_horizon=50)
    found, logged = longer.assess(steer, measured=EstimatedTotal(-1.0)), longer._rewards.total
    parts = logged.sampling, logged.model, 0.25 * 40 * LOGS.rewards.std()
    assert np.ptp(found.gain_interval) / 2 == pytest.approx(np.linalg.norm(parts))


def test_a_policy_that_leaves_all_the_data_is_unknown_even_if_it_seems_to_gain():
    paid = [replace(data, rewards=data.next_observations[:, 0]) for data in (LOGS, SOURCE)]
    found = assessor(*paid, given_horizon=10).assess(lambda seen: np.full(len(seen), 1.5))
    assert found.gain_interval[0] > 0 and found.verdict == "unknown"
    assert "range of both the logs and the source" in found.reasons[0]


def test_models_that_disagree_widely_leave_a_gain_unclear():
    assert EXACT.assess(steer).verdict == "better"
    found = assessor(replace(LOGS))
    perturbations = found.validation.perturbations
    vars(perturbations).update(information=0 * perturbations.information, prior=np.eye(3)[0])
    assert found.assess(steer).verdict == "unclear"


def test_the_perturbations_grow_where_the_logs_say_nothing():
    found = EXACT.validation.perturbations
    assert (found.deviations(0) > 0).all()
    assert (found.deviations(1)[:, -1] < 0.2 * found.deviations(0)[:, -1]).all()


def test_endings_that_the_logs_never_have_fail_the_check_too():
    assert not list(checks.endings(LOGS, np.full(400, 1e-4)))
    assert list(checks.endings(LOGS, np.full(400, 0.05)))


def test_the_variants_are_weaker_and_saturating_stronger_and_steeper_and_later():
    found = SimpleNamespace(factors=np.array([[0.8], [2]]), late=np.array([0.6]))
    weak, strong, late = Actions(LOGS, SOURCE, found).variants[:, :, 0]
    assert weak == pytest.approx([0.8 - 1, 0, -0.8])
    assert strong == pytest.approx([2 - 1, 0, 2])
    assert late == pytest.approx([0, 0.6, 0])


def test_a_variant_changes_the_departure_its_echo_and_the_excess():
    variants = np.array([[[0.5], [0], [0]], [[0], [0.25], [0]], [[0], [0], [-1]], [[0], [0], [0]]])
    actions = SimpleNamespace(
        variants=variants,
        logged_departures=np.full((400, 1), 0.2),
        departures=lambda seen, done: done - 0.1,
        excess=lambda done: done - 0.4,
    )
    perturbations, rows = EXACT.validation.perturbations, np.zeros(1, int)
    simulation = Simulation.run(
        perturbations, lambda *_: lambda s: np.full((len(s), 1), 0.7), rows, 2, actions
    )
    # The policy departs by 0.6 where the logs did by 0.2.
    done = simulation.paths.actions[:, simulation.plain.stop :, 0][:, :4]
    assert done == pytest.approx(np.array([[0.9, 0.7, 0.4, 0.7], [0.9, 0.8, 0.4, 0.7]]))
    assert simulation.variants().shape == (4, 2, 1)


def test_an_episodes_first_move_is_charged_from_the_usual_position():
    logs = replace(LOGS, actions=np.tile(np.float32([[0.5], [0.1]]), (200, 1)))
    assert Wear.fit(logs, np.zeros(400)).logged[9:12, 0] == pytest.approx([0.16, 0.04, 0.16])


def test_an_untried_choice_fails_the_check_even_if_it_is_taken_once_in_a_thousand_steps():
    test = ActionTest(column="valve", variation=0, gain=(0, 2), size=0, steps=100)
    assert not list(checks.untried(np.array([0.001]), [test]))
    assert list(checks.untried(np.array([0.001]), [test.model_copy(update={"share": 0.1})]))


def test_a_gain_that_a_delay_would_clearly_lower_fails_the_check_though_some_of_it_is_left():
    test = ActionTest(column="valve", variation=0.1, gain=(0.4, 0.6), size=0.1, steps=100)
    actions = SimpleNamespace(silent=[False], excitation=SimpleNamespace(late=[1.0]))

    def failures(*means):
        gains = [EstimatedTotal(mean, 0.2) for mean in means]
        return list(checks.variants(gains, EstimatedTotal(2, 0.5), "better", actions, [test]))

    assert not failures(1.2, 1.2, 1.6)
    assert "a step late" in failures(2, 2, 1.2)[0].reason

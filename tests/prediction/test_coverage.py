"""The second estimate for images."""

import numpy as np
import pytest

import adaptlam
from adaptlam.data.pair import Pair
from adaptlam.prediction.coverage import twin_rows
from adaptlam.prediction.history import calibration
from adaptlam.report import wording
from tests import samples

pytestmark = pytest.mark.slow

SCENES = np.random.default_rng(0).integers(256, size=(400, 8, 8, 3), dtype=np.uint8)
PAYS = np.random.default_rng(1).normal(size=400)


def logs(scenes, action=0, pays=PAYS):
    scenes = np.array(scenes)
    moves = {"observations": SCENES[scenes], "next_observations": SCENES[scenes] // 8 * 7}
    actions = np.where(scenes == 0, 1, action)
    return adaptlam.load(
        moves | {"actions": actions, "rewards": pays[scenes], "terminals": scenes >= 0}
    )


def test_a_twin_has_the_same_scene_and_action():
    target, rows = logs([5, 6, 7, 0]), np.arange(4)
    assert twin_rows(Pair(target, logs([0, 9, 7, 5])), rows).tolist() == [3, -1, 2, 0]
    assert twin_rows(Pair(target, logs([0, 9, 7, 5], action=2)), rows).tolist() == [-1, -1, -1, 0]


@pytest.mark.parametrize(
    ("first", "pays", "low", "high"),
    [(0, PAYS, 0.99, 1), (50, PAYS, 0.49, 0.5), (100, PAYS, 0, 0), (0, -3 * PAYS, 0, 0.3)],
    ids=["every scene", "half of them", "none", "every scene, with wrong rewards"],
)
def test_it_follows_the_scenes_shared_and_the_bias_in_them(first, pays, low, high):
    source = logs(range(first, first + 300), pays=pays)
    found = adaptlam.predict(logs(range(100)), source, encoder="whitened", **samples.TINY)
    assert low <= found.shortfall_lambda <= high


def test_the_calibrated_lambda_stays_near_a_half_and_says_why():
    found = adaptlam.predict(logs(range(100)), logs(range(300)), encoder="whitened", **samples.TINY)
    assert found.calibrated.lam == pytest.approx(0.5, abs=0.1) and found.calibrated.start == 0.5
    assert "no prediction: past jobs only adjust a fixed 0.5" in wording.lambdas(found)[1]


def test_past_jobs_of_the_same_task_move_it():
    known = calibration.prior(images=True)
    game = [entry for entry in known if entry.name == "procgen:dodgeball"]
    others = [entry for entry in known if entry not in game]
    fresh, taught = (
        calibration.Calibrator(others, own, calibration.FOR_IMAGES).calibrate(
            game[0].features, (0, 1)
        )
        for own in ([], 3 * game)
    )
    # In this game any source data costs return.
    assert fresh.lam > 0.4 and taught.lam < 0.25

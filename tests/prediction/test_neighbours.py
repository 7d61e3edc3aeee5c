"""The prediction on images."""

import numpy as np
import pytest

import adaptlam
from adaptlam.data.pair import Pair
from adaptlam.prediction.neighbours import Neighbours
from tests import samples

SCENES = np.random.default_rng(0).integers(256, size=(400, 8, 8, 3), dtype=np.uint8)
PAYS = np.random.default_rng(1).normal(size=400)


def logs(scenes, actions=0, pays=PAYS):
    scenes = np.array(scenes)
    moves = {"observations": SCENES[scenes], "next_observations": SCENES[scenes] // 8 * 7}
    moves |= {"actions": actions + 0 * scenes, "rewards": pays[scenes], "terminals": scenes >= 0}
    return adaptlam.load(moves)


def test_a_fit_is_the_value_at_the_nearest_frame_with_the_same_action():
    pair = Pair(logs([5, 6, 5, 6], np.array([0, 1, 0, 1])), logs([6, 5, 9], np.array([0, 0, 1])))
    fits, y = Neighbours(pair, np.array([0, 0, 1, 1]), 0), np.array([1.0, 2, 3, 4])
    assert fits.from_source(np.array([10, 20, 30])).tolist() == [20, 30, 20, 30]
    # The other fold has 3, 4, 1 and 2, and saw half of the rows.
    assert fits.terms(y, np.zeros(3)).tolist() == [[3, 4, -1, -2], [3, 8, 3, 8]]


def predicted(target, source):
    found = adaptlam.predict(target, source, encoder="whitened", **samples.TINY)
    assert found.calibrated.lam == found.lam
    return found.lam


def test_lambda_rises_with_the_scenes_that_the_source_shares_and_falls_with_its_bias():
    sources = (logs(range(first, first + 300)) for first in (100, 50, 0))
    none, half, every = (predicted(logs(range(100)), source) for source in sources)
    assert (
        none == pytest.approx(0.45, abs=0.15) and none + 0.1 < half < every - 0.1 and every > 0.99
    )
    assert predicted(logs(range(100)), logs(range(300), pays=-3 * PAYS)) < 0.3


def test_lambda_falls_as_the_target_covers_its_own_scenes():
    rng, source = np.random.default_rng(2), logs(range(50, 350))
    small, large = (predicted(logs(rng.integers(100, size=n)), source) for n in (60, 400))
    assert large < 0.15 and small > 0.4

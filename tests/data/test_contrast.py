import numpy as np
import pytest
from scipy import stats

from adaptlam import load
from adaptlam.data.contrast import Samples
from adaptlam.data.pair import Pair
from adaptlam.report.contrast import draw_contrast
from tests.samples import arrays, one_step


def contrast(target, source):
    return Samples(Pair(load(target), load(source))).contrast()


def test_distances_are_scipys_and_total_variation():
    target, source = arrays(300), arrays(600, 1, shift=1, length=20)
    target["actions"], source["actions"] = np.arange(300) % 2, np.arange(600) % 4
    found = contrast(target, source)
    for difference, key in ((found.rewards, "rewards"), (found.observations[0], "observations")):
        ours, theirs = (data[key].reshape(len(data[key]), -1)[:, 0] for data in (target, source))
        assert difference.distance == pytest.approx(stats.ks_2samp(ours, theirs).statistic)
        assert difference.source == pytest.approx((theirs.mean(), theirs.std()), rel=1e-5)
    assert (found.actions[0].distance, found.episode_lengths.distance) == (0.5, 1)


def test_coverage_has_a_direction():
    rng = np.random.default_rng(0)
    narrow, wide = (
        one_step(rng.uniform(size=(2000, 2)) * [width, 1], np.zeros(2000, int), np.ones(2000))
        for width in (1, 4)
    )
    found = contrast(narrow, wide)
    assert (found.target_covered, found.source_covered) == pytest.approx((0.95, 0.25), abs=0.04)


@pytest.mark.parametrize(
    "seen", [np.arange(30) % 5, np.ones((30, 2)), np.ones((30, 20, 20, 3), np.uint8)]
)
def test_any_observations_can_be_drawn(seen, tmp_path):
    data = one_step(seen, np.zeros(30, int), np.ones(30))
    samples = Samples(Pair(data, data))
    draw_contrast(samples, found := samples.contrast(), tmp_path / "a.png")
    assert (found.target_covered, found.observations[0].distance) == (1, 0)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")

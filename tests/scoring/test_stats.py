import numpy as np
import pytest
from scipy import stats as peer

from adaptlam.scoring import stats


def test_the_interval_by_hand():
    # The standard error is 1/√3, and t with two degrees of freedom is 4.303.
    mean, interval = stats.estimate([1, 2, 3, np.nan])
    assert (mean, *interval) == pytest.approx((2, 2 - 2.484, 2 + 2.484), abs=1e-3)
    assert stats.estimate([5]) == (5, None)
    assert stats.estimate([np.nan]) == (None, None)


def test_regret_is_paired():
    luck = np.array([0, 100, -100, 50.0])
    scores = np.array([luck + [1, 2, 1, 2], luck + 5, luck + [9, 0, 8, 1], luck * np.nan])  # noqa: RUF005
    worse, best, tied, missing = stats.regrets(scores)
    assert worse.interval == pytest.approx(
        peer.ttest_rel(scores[1], scores[0]).confidence_interval()
    )
    assert [stats.includes_zero(r) for r in (worse, best, tied, missing)] == [
        False,
        True,
        True,
        None,
    ]

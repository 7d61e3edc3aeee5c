import numpy as np
import pytest

from adaptlam.prediction import decomposition


def noisy_terms(rng, rows):
    """The target's fit has variance 1, the source's has squared bias 3, and y has variance 9."""
    truth = rng.normal(size=rows)
    y, source, target = (truth + rng.normal(0, std, rows) for std in (3, 3**0.5, 1))
    return decomposition.error_terms(y, source, target, seen=4 / 5)


def test_the_noise_in_the_backups_cancels():
    varsigma, xi = noisy_terms(np.random.default_rng(0), 400_000).mean(axis=1)
    assert (varsigma, xi) == pytest.approx((4 / 5, 3), rel=0.03)


def test_means_and_maxima_skip_silent_rows_and_are_floored():
    terms = np.array([[1, 3, 8, np.nan], [-4, 2, -1, np.nan]])
    assert decomposition.errors(terms, np.zeros(4, int)).tolist() == [4, 0]
    assert decomposition.errors(terms, np.array([0, 1, 0, 2])).tolist() == [4.5, 2]


@pytest.mark.slow
def test_the_interval_covers_the_truth_nine_times_in_ten(monkeypatch):
    monkeypatch.setattr(decomposition, "RESAMPLES", 200)
    rng, groups, truth = np.random.default_rng(0), np.repeat(np.arange(300), 4), 0.8 / 3.8
    hits = 0
    for _ in range(150):
        # Rows repeat within a group, so an interval over rows would be half as wide.
        terms = np.repeat(noisy_terms(rng, 300), 4, axis=1)
        low, high = decomposition.bootstrap(terms, 0 * groups, groups, 1.0, rng)
        hits += low <= truth <= high
    assert 0.83 <= hits / 150 <= 0.96

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaptlam.estimate import decomposition

sizes = st.floats(0.01, 100)


def noisy_terms(rng, rows):
    """The target's fit has variance 1, the source's has squared bias 3, and y has variance 9."""
    truth = rng.normal(size=rows)
    y, source, target = (truth + rng.normal(0, std, rows) for std in (3, 3**0.5, 1))
    return decomposition.error_terms(y, source, target, folds=5)


def test_the_noise_in_the_backups_cancels():
    varsigma, xi = noisy_terms(np.random.default_rng(0), 400_000).mean(axis=1)
    assert (varsigma, xi) == pytest.approx((4 / 5, 3), rel=0.03)


@given(sizes, sizes, sizes, sizes, st.floats(0.2, 5))
def test_the_blend_reproduces_the_midpoint(a, b, c, d, beta):
    varsigma, xi = decomposition.blend(np.array([[a, b], [c, d]]), beta)
    midpoint = (beta * a / (beta * a + b) + beta * c / (beta * c + d)) / 2
    assert beta * varsigma / (beta * varsigma + xi) == pytest.approx(midpoint)


def test_negative_estimates_are_floored_and_an_empty_pair_has_no_say():
    assert decomposition.blend(np.array([[2.0, -1], [-1, -1]]), 1).tolist() == [2, 0]


def test_the_interval_covers_the_truth_nine_times_in_ten(monkeypatch):
    monkeypatch.setattr(decomposition, "RESAMPLES", 200)
    rng, groups, truth = np.random.default_rng(0), np.repeat(np.arange(300), 4), 0.8 / 3.8
    hits = 0
    for _ in range(150):
        # Rows repeat within a group, so an interval over rows would be half as wide.
        terms = np.repeat(noisy_terms(rng, 300), 4, axis=1)[None]
        low, high = decomposition.bootstrap(terms, groups, 1.0, rng)
        hits += low <= truth <= high
    assert 0.83 <= hits / 150 <= 0.96

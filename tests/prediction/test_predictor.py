import numpy as np
import pytest

import adaptlam
from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.prediction.density import density
from tests.samples import TINY, one_step, recorded

QUICK = {"algo": "cql", "pilot_steps": 300, "hidden": "32,32", "batch_size": 128}


def bandit(rows, gap, seed):
    """Forty states with noise of variance 1. The source's rewards are off by ±gap."""
    rng = np.random.default_rng(seed)
    states = rng.integers(40, size=rows)
    rewards = np.sin(states) + gap * (-1) ** states + rng.normal(size=rows)
    return one_step(states, 0 * states, rewards)


def predicted(rows, gap, draw=0):
    return adaptlam.predict(
        bandit(rows, 0, 10 + draw), bandit(20_000, gap, 1), method="plain", **TINY
    )


def test_it_recovers_the_known_variance_and_bias():
    # Twenty samples a state give ς = 1/20, and the gap gives ξ = 0.5².
    found = predicted(800, 0.5)
    assert found.varsigma == pytest.approx(0.05, abs=0.035)
    assert found.xi == pytest.approx(0.25, abs=0.08)
    assert found.interval[0] <= 0.05 / 0.3 <= found.interval[1]
    assert found.lam == pytest.approx(
        found.beta * found.varsigma / (found.beta * found.varsigma + found.xi)
    )


def test_lambda_falls_as_the_gap_or_the_target_grows():
    # The exact values are 1, 0.44 and 0.05. One small target is too noisy to judge by.
    same, near, far = (np.mean([predicted(200, g, d).lam for d in range(4)]) for g in (0, 0.5, 2))
    assert same > 0.8
    assert near == pytest.approx(0.44, abs=0.2)
    assert far < 0.15
    assert predicted(3000, 0.5).lam < near / 2


def test_the_regressions_recover_them_on_continuous_states():
    def smooth(rows, gap, seed):
        rng = np.random.default_rng(seed)
        seen = rng.uniform(-3, 3, rows)
        return one_step(seen, np.zeros(rows, int), np.sin(seen) + gap + rng.normal(size=rows))

    small, large = (
        adaptlam.predict(smooth(rows, 0, 0), smooth(8000, 0.5, 1), method="plain", **TINY)
        for rows in (150, 3000)
    )
    assert large.xi == pytest.approx(0.25, abs=0.06)
    # A fit with a few dozen degrees of freedom has variance (a few dozen) / N.
    assert 0.002 < large.varsigma < 0.03 < 0.1 < small.varsigma


def test_the_choices_of_estimator_form_and_beta_by_hand():
    # State 0 has target mean 1, sample variance 2 and source mean 4. State 1 has 2, 8 and 3.
    states = [0, 0, 1, 1]
    target = one_step(
        np.concatenate([states, 2 + np.arange(16)]), np.zeros(20, int), [0, 2, 0, 4] + [0] * 16
    )
    source = one_step(np.array([0, 1]), np.zeros(2, int), [4.0, 3.0])
    options = {"algo": "tabular", "folds": 2, "beta": 2}
    found = adaptlam.predict(target, source, estimator="literal", form="max", **options)
    given = {(e.method, e.form): (e.varsigma, e.xi) for e in found.alternatives if e.beta_given}
    assert given == {
        ("literal", "mean"): (2.5, 5),
        ("literal", "max"): (4, 9),
        # Holding out takes each state's variance of the mean, 1 and 4, off its squared gap.
        ("held-out", "mean"): (2.5, 2.5),
        ("held-out", "max"): (4, 8),
    }
    assert found.lam == found.calibrated.lam == pytest.approx(8 / 17)
    # Each of the two states holds 0.1 of the target and 0.5 of the source.
    assert found.alternatives[0].beta == pytest.approx(0.2)


def test_the_second_estimate_sees_what_narrow_logs_get_wrong_elsewhere():
    """The reward is a parabola, and the source's is right but for an offset of 0.3."""

    def rows(count, width, offset):
        rng = np.random.default_rng(count)
        seen = rng.uniform(-width, width, (count, 1))
        paid = seen[:, 0] ** 2 + offset + 0.02 * rng.normal(size=count)
        return one_step(seen, rng.integers(2, size=count), paid)

    narrow, wide = (
        adaptlam.predict(rows(300, width, 0), rows(3000, 2, 0.3), **QUICK, gamma=0)
        for width in (0.3, 2)
    )
    assert max(narrow.lam, wide.lam, wide.shortfall_lambda) < 0.1 and narrow.shortfall_lambda > 0.7
    # Correcting is taken to leave 0.3 of ξ, which multiplies the odds of λ by 1 / 0.3.
    given, corrected = (1 / x.shortfall_lambda - 1 for x in (narrow, narrow.corrected))
    assert corrected == pytest.approx(0.3 * given)


@pytest.mark.slow
def test_wrong_physics_lowers_lambda():
    def lam(**physics):
        target = recorded("Pendulum-v1", 300, max_episode_steps=20)
        source = recorded("Pendulum-v1", 8000, 1, max_episode_steps=20, **physics)
        return adaptlam.predict(
            target, source, method="plain", **QUICK, gamma=0.95, learning_rate=3e-3
        ).lam

    assert lam() > lam(g=2.0, m=0.3) + 0.3


def test_data_with_nothing_to_learn_says_so():
    flat = one_step(np.arange(100.0), np.zeros(100, int), np.zeros(100))
    found = adaptlam.predict(flat, flat, **TINY)
    assert (found.lam, found.interval, found.varsigma, found.xi) == (0.5, (0, 1), 0, 0)
    assert (found.calibrated.lam, found.calibrated.interval) == (0.5, (0, 1))
    assert "given twice" in found.warnings[0] and "cannot tell" in found.warnings[1]


def test_few_episodes_and_little_overlap_are_warnings():
    def walk(start):
        seen = start + np.linspace(0, 1, 200)
        content = {"observations": seen, "actions": np.zeros(200, int), "rewards": seen}
        return content | {"terminals": np.arange(200) == 199}

    warnings = " ".join(adaptlam.predict(walk(0), walk(50), **TINY).warnings)
    assert "barely overlap" in warnings
    assert "blocks of steps" in warnings


@pytest.mark.parametrize("ratio", [1, 2, 4])
@pytest.mark.parametrize("ids", [True, False])
def test_beta_is_the_density_ratio(ratio, ids):
    rng = np.random.default_rng(0)

    def uniform(rows, width):
        seen = rng.uniform(0, 5 * width, rows)
        return one_step(seen.astype(int) if ids else seen, np.zeros(rows, int), np.zeros(rows))

    pair = Pair(uniform(2000, 1), uniform(8000, ratio))
    found = density(pair, *splits.split(pair.target, 5, 0), rng)
    # β is shrunk toward 1 on purpose: one is added to each count of ten neighbours.
    assert 0.97 * ratio**0.8 < found.beta < 1.1 * ratio
    assert found.overlap == pytest.approx(2 / (1 + ratio), abs=0.06)


@pytest.mark.parametrize("scenes", [4, 12])
def test_beta_on_pixels(scenes):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(12, 32, 32, 3), dtype=np.uint8)

    def visits(rows, scenes):
        return one_step(
            images[rng.integers(scenes, size=rows)], np.zeros(rows, int), np.zeros(rows)
        )

    pair = Pair(visits(800, 4), visits(2000, scenes))
    found = density(pair, *splits.split(pair.target, 5, 0), rng)
    assert found.beta == pytest.approx(scenes / 4, rel=0.15)

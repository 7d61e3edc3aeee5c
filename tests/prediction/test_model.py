import numpy as np
import pytest

from adaptlam.prediction.history.calibration import FOR_CORRECTED, Calibrator, prior
from adaptlam.prediction.history.entries import Entry, Estimates, JobFeatures

FORMULA = (0.1, 0.3)


def job(lam, second=None, **changes):
    estimates = Estimates(varsigma=lam, xi=1 - lam, beta=1, overlap=1, shortfall_lambda=second)
    shape = {"algo": "cql", "observation_kind": "vector", "observation_size": 7}
    shape |= {"action_kind": "discrete", "action_size": 3}
    sizes = {"target_transitions": 500, "source_transitions": 20_000}
    return JobFeatures(**shape | sizes | changes, estimates=estimates)


def entry(features, best, noise=0.0):
    curve = [(lam, -abs(lam - best)) for lam in np.linspace(0, 1, 21)]
    return Entry(id="", name="", features=features, curve=curve, noise=noise)


def too_low(count, noise=0.0):
    """Jobs on which the best λ was 0.3 above the formula's."""
    return [entry(job(lam), lam + 0.3, noise) for lam in np.linspace(0.05, 0.65, count)]


def advised(features, own, benchmark=()):
    return Calibrator(benchmark, own).calibrate(features, FORMULA)


def test_with_nothing_known_it_is_corollary_2():
    assert advised(job(0.2), []) == (pytest.approx(0.2), FORMULA, 0, None)


def test_it_overrules_the_shipped_prior_as_the_history_grows():
    misses = [abs(advised(job(0.6), too_low(n), prior()).lam - 0.9) for n in (0, 3, 30)]
    assert misses[0] > misses[1] >= misses[2]
    assert misses[2] < 0.03


@pytest.mark.parametrize(
    "far",
    [
        {"observation_kind": "image"},
        {"algo": "tabular"},
        {"target_transitions": 10**7, "source_transitions": 10**7},
    ],
)
def test_far_from_every_known_job_it_falls_back(far):
    assert advised(job(0.2, **far), too_low(200)) == (pytest.approx(0.2), FORMULA, 0, None)


def test_curves_that_are_flat_within_noise_teach_little():
    assert advised(job(0.2), too_low(5, noise=10)).lam == pytest.approx(0.2, abs=0.06)


def test_it_learns_whether_to_trust_the_second_opinion():
    formula, second = np.random.default_rng(0).uniform(size=(2, 40))
    for bests, wanted in ((formula, 0.2), (second, 0.9)):
        past = [entry(job(a, b), best) for a, b, best in zip(formula, second, bests, strict=True)]
        assert advised(job(0.2, 0.9), past).lam == pytest.approx(wanted, abs=0.02)


def test_a_table_starts_from_its_second_estimate_and_a_network_from_the_formula():
    table = job(0.2, 0.9, algo="tabular")
    assert advised(table, []).lam == 0.9
    assert advised(job(0.2, 0.9), []).lam == pytest.approx(0.2)
    assert advised(job(0.2, algo="tabular"), []).lam == pytest.approx(0.2)
    assert advised(table, [entry(table, 0.7)] * 30).lam == pytest.approx(0.7, abs=0.03)


def test_it_keeps_away_from_a_cliff_though_the_best_is_at_its_edge():
    def cliff(edge):
        curve = [(0, -1), (edge - 0.01, -1), (edge, 0), (1, -0.1)]
        return Entry(id="", name="", features=job(0.4), curve=curve)

    assert advised(job(0.4), [cliff(edge) for edge in (0.2, 0.4, 0.6) * 5]).lam > 0.55


def test_the_interval_covers_nine_in_ten():
    bests = 0.5 + np.random.default_rng(0).normal(0, 0.1, 300)
    low, high = advised(job(0.5), [entry(job(0.5), best) for best in bests]).interval
    assert (low, high) == pytest.approx((0.5 - 0.164, 0.5 + 0.164), abs=0.04)


def test_a_corrected_source_s_lambda_follows_its_second_estimate():
    calibrator = Calibrator(prior("corrected"), [], FOR_CORRECTED)
    lambdas = [calibrator.calibrate(job(0.5, second), FORMULA).lam for second in (0.3, 0.7, 1)]
    assert lambdas[0] + 0.2 < lambdas[1] < lambdas[2] - 0.1 and lambdas[2] < 0.95


def test_more_logs_alone_never_raise_a_corrected_source_s_lambda():
    calibrator = Calibrator(prior("corrected"), [], FOR_CORRECTED)
    jobs = [job(0.5, 0.95).model_copy(update={"target_transitions": 4**k}) for k in range(3, 9)]
    assert np.diff([calibrator.calibrate(own, FORMULA).lam for own in jobs]).max() < 1e-9


def test_it_says_where_any_lambda_will_do():
    curve = [(0, -1), (0.19, -1), (0.2, 0), (0.8, 0), (0.81, -1), (1, -1)]
    plateau = Entry(id="", name="", features=job(0.5), curve=curve)
    assert advised(job(0.5), [plateau] * 5).flat == pytest.approx((0.2, 0.8))
    assert advised(job(0.5), [entry(job(0.5), 0.5)] * 5).flat is None

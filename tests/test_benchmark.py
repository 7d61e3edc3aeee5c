import numpy as np
import pytest

from adaptlam.prediction.history import calibration
from experiments.benchmark import corrected, predictions, prior, settings, store
from experiments.benchmark.family import Case
from experiments.benchmark.settings import Setting


@pytest.mark.parametrize("family", store.FAMILIES.values(), ids=store.FAMILIES)
def test_the_suites_are_apart_and_whole(family):
    assert not set(family.tuning.gaps) & set(family.reporting.gaps)
    assert not set(family.tuning.sizes) & set(family.reporting.sizes)
    cases = {*family.cases("tuning"), *family.cases("reporting")}
    assert len({case.data_seed for case in cases}) == len(cases)
    for kind in ("curves", "predictions"):
        assert store.read(store.RESULTS / kind, family.name).keys() == cases


@pytest.mark.parametrize("name", ["gridworld", "shaped"])
def test_stored_results_are_what_the_code_gives(name):
    family, case = store.FAMILIES[name], Case(name, "reporting", 0.6, 300, 5)
    curve, found = (
        store.read(store.RESULTS / k, family.name)[case] for k in ("curves", "predictions")
    )
    assert family.curve(case) == pytest.approx(curve, abs=1e-3)
    for key, values in predictions.prediction(family, case).items():
        assert values == pytest.approx(found[key], abs=2e-3)


def test_the_shaped_source_changes_decisions_only_at_large_gaps():
    def best(gap):
        mdp = store.FAMILIES["shaped"].make(np.random.default_rng(0), gap)
        return mdp.optimal_q().argmax(axis=1).tolist()

    assert best(0) == best(0.3) == best(0.5) != best(1)


@pytest.mark.slow
def test_the_shipped_prior_is_the_benchmark_s():
    assert (
        prior.prior_of(settings.load("tuning") + settings.load("reporting")) == calibration.prior()
    )
    assert corrected.prior() == calibration.prior("corrected")


def test_regret_ties_and_coverage_by_hand():
    # At λ = 0, 0.1, 0.3, 0.5, 0.7, 0.9 and 1. Only 0.3 and 0.5 trade places between draws.
    curves = np.array([[0, 0.5, 1, 0.8, 0.6, 0.4, 0.2], [0, 0.4, 0.9, 1, 0.5, 0.3, 0.1]])
    setting = Setting(store.FAMILIES["shop"], [], curves, [])
    # Each draw is scored against the other's best λ.
    assert setting.regret([0.2, 1]) == pytest.approx([0.8 - 0.75, 0.9 - 0.1])
    assert (setting.best, setting.flat) == (0.3, False)
    assert [setting.covers(i) for i in ((0.11, 0.29), (0.35, 0.4), (0.51, 0.69))] == [
        False,
        True,
        False,
    ]

"""The default method, from the prediction to the saved policy and the report."""

import json
from dataclasses import replace

import numpy as np
import pytest

import adaptlam
from adaptlam.data.pair import Pair
from adaptlam.dynamics.source import SourceModel
from adaptlam.prediction.history.store import SqliteHistory
from adaptlam.prediction.regressions import Regressions
from tests.plant import QUICK, logs, unrelated
from tests.samples import TINY, arrays

pytestmark = pytest.mark.slow

LEARNING = QUICK | {"steps": 400, "learning_rate": 1e-2}
NAMES = {"observation_names": ("<level>", "flow")}
TARGET, SKEWED = replace(logs(200, 0), **NAMES), replace(logs(1000, 1, offset=0.4), **NAMES)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("default")
    return out, adaptlam.train(TARGET, SKEWED, out=out, **LEARNING)


def test_a_source_with_a_large_offset_is_corrected_and_then_trusted(trained):
    result = trained[1]
    given, after, (row,) = result.predicted, result.predicted.corrected, result.predicted.sources
    assert (result.policy.method, result.policy.lam) == ("corrected", after.calibrated.lam)
    assert after.xi < given.xi / 10
    assert after.lam == pytest.approx(
        after.beta * after.varsigma / (after.beta * after.varsigma + after.xi)
    )
    assert after.lam > given.lam + 0.3
    assert (row.weight, row.corrected) == (result.policy.lam, True)
    assert "held-out episodes" in given.recommended.reason


def test_the_policy_steers_the_real_plant_and_not_the_simulator(trained):
    high, level, low = adaptlam.load_policy(trained[0]).act([[0.5, 0], [0, 0], [-0.5, 0]])[:, 0]
    # The simulator needs the valve at -1 to hold the level.
    assert (high < -0.3, abs(level) < 0.2, low > 0.1) == (True, True, True)


def test_the_report_has_each_column_s_error_by_its_name(trained):
    _, level, flow = trained[1].predicted.sources[0].columns
    assert (level.name, level.error > 4 * level.corrected_error) == ("<level>", True)
    assert flow.error == pytest.approx(flow.corrected_error, abs=0.05)
    page = (trained[0] / "report.html").read_text()
    assert f"&lt;level&gt;</td><td>{level.error:.2f}</td><td>{level.corrected_error:.2f}" in page


def test_the_top_level_figures_are_those_of_the_source_as_given():
    default, plain = (
        adaptlam.predict(TARGET, SKEWED, method=m, **QUICK) for m in ("auto", "plain")
    )
    assert plain.corrected is None
    assert (default.alternatives, default.calibrated) == (plain.alternatives, plain.calibrated)
    keys = json.loads(default.model_dump_json())["corrected"].keys()
    assert {"lambda", "interval", "varsigma", "xi", "beta"} <= keys


def test_each_fold_is_judged_by_the_fit_that_was_made_without_it():
    fold = np.arange(200) // 40
    fits = Regressions(Pair(TARGET, SKEWED), fold, 0)
    assert fits.from_source(np.arange(5.0)[:, None] * np.ones(1000)) == pytest.approx(fold)


def test_equal_domains_are_left_as_they_are():
    found = adaptlam.predict(TARGET, logs(1000, 1), **QUICK)
    assert (found.recommended.method, found.sources[0].verdict) == ("plain", "use it as it is")
    assert found.recommended.lam == found.corrected.calibrated.lam > 0.6


def test_an_offset_does_not_make_a_source_useless():
    (row,) = adaptlam.predict(TARGET, logs(1000, 1, offset=1), **QUICK).sources
    assert (row.error > 1, row.verdict) == (True, "correct it, then use it")


def test_a_useless_source_gets_no_weight():
    found = adaptlam.predict(TARGET, unrelated(1000, 1), **QUICK)
    assert (found.sources[0].verdict, found.recommended.lam) == ("of no use", 0)


def test_a_resumed_job_trains_no_sources_model_again(trained, monkeypatch):
    out, first = trained
    for name in ("result.json", "training.json"):
        (out / name).unlink()
    before = (out / "policy.safetensors").read_bytes()
    monkeypatch.delattr(SourceModel, "fit")
    assert adaptlam.train(TARGET, SKEWED, out=out, **LEARNING).policy == first.policy
    assert (out / "policy.safetensors").read_bytes() == before
    assert SqliteHistory().entries()[0].corrected.estimates.xi == first.predicted.corrected.xi


def test_images_are_not_corrected(tmp_path):
    images, options = arrays(shape=(8, 8, 3)), TINY | {"encoder": "whitened"}
    with pytest.raises(adaptlam.InputError, match=r"these are images\. Use --method plain"):
        adaptlam.train(images, images, method="corrected", out=tmp_path, **options)
    found = adaptlam.predict(images, images, **options)
    assert (found.corrected, found.recommended.method, found.sources[0].error) == (
        None,
        "plain",
        None,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "auto,plain"}, "cannot be in a list"),
        ({"method": "dara", "lam": "adaptive"}, "takes one method"),
        ({"method": "corrected", "lam": 1, "target_size": 5}, "correcting needs 10"),
    ],
)
def test_refusals(options, message, tmp_path):
    with pytest.raises(adaptlam.InputError, match=message):
        adaptlam.train(TARGET, SKEWED, out=tmp_path / "run", **QUICK | options)
    assert not (tmp_path / "run").exists()

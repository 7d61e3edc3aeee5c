"""DARA, IGDF and OTDF, on a source in which the rows that follow the target's plant are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import adaptlam
from adaptlam.data.mixing import concatenate, mixture
from adaptlam.data.pair import Pair
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from adaptlam.methods import dara, method_named, otdf
from adaptlam.methods.sources import prepare_sources
from adaptlam.settings.candidate import Candidate
from tests import samples
from tests.plant import QUICK, logs

pytestmark = pytest.mark.slow

RIVALS = ("dara", "igdf", "otdf")
# Both halves visit the same states and actions. In the second, the valve works backwards.
TARGET, SOURCE = logs(300, 0), concatenate([logs(500, 1), logs(500, 2, gain=-1)])
RIGHT = np.arange(1000) < 500
LAYOUT = Pair(TARGET, SOURCE).layout
MODELS = Models(Plant(LAYOUT))


def scores(name, target=TARGET, source=SOURCE, models=MODELS):
    return method_named(name)(models).scores(target, source)


def prepared(name):
    # The costs carry each row's number through the method.
    numbered = replace(SOURCE, costs=np.arange(1000, dtype=np.float32))
    method = method_named(name)(MODELS)
    method.scores = lambda *_: scores(name)
    found = method.prepare(TARGET, numbered)
    return found, found.costs.astype(int)


@pytest.mark.parametrize("name", RIVALS)
def test_it_favours_the_rows_that_follow_the_target_s_plant(name):
    # With the valve nearly shut, the two halves move alike.
    clear = np.abs(SOURCE.actions[:, 0]) > 0.5
    assert roc_auc_score(RIGHT[clear], scores(name)[clear]) > 0.9


def test_dara_adds_a_tenth_of_the_log_ratio_to_the_rewards():
    found, rows = prepared("dara")
    assert rows.tolist() == list(range(1000)) and found.weights is None
    assert found.rewards - SOURCE.rewards == pytest.approx(0.1 * scores("dara"), abs=1e-6)


def test_dara_s_score_is_the_log_ratio_of_the_two_dynamics(monkeypatch):
    """The states differ too, which the second classifier must cancel."""
    monkeypatch.setattr(dara, "NOISE", 0.0)
    monkeypatch.setattr(dara, "UPDATES", 250)
    rng = np.random.default_rng(0)
    states, steps = rng.normal(size=(2, 2, 5000, 1)) + np.reshape([1, 0], (2, 1, 1))
    target, source = (
        adaptlam.load(
            {"observations": s, "next_observations": s + step, "actions": np.zeros(5000, int)}
            | {"rewards": np.zeros(5000), "terminals": np.ones(5000)}
        )
        for s, step in zip(states, steps, strict=True)
    )
    found = scores("dara", target, source, Models(Plant(Pair(target, source).layout)))
    # log N(x; 1, 1) − log N(x; 0, 1)
    assert np.abs(found - (steps[1, :, 0] - 0.5)).mean() < 0.15


@pytest.mark.parametrize(("name", "kept"), [("igdf", 750), ("otdf", 800)])
def test_a_filter_drops_the_wrong_rows_and_weights_the_rest(name, kept):
    found, rows = prepared(name)
    dropped = np.setdiff1d(np.arange(1000), rows)
    assert len(rows) == kept and RIGHT[dropped].mean() < 0.25
    assert (found.next_observations == SOURCE.next_observations[rows]).all()
    assert (found.rewards == SOURCE.rewards[rows]).all()
    assert found.weights[RIGHT[rows]].mean() > found.weights[~RIGHT[rows]].mean()
    if name == "igdf":
        assert np.log(found.weights) == pytest.approx(scores(name)[rows], abs=1e-6)
    else:
        assert 1 / np.e < found.weights.min() < found.weights.max() == 1


def test_otdf_s_scores_are_the_costs_of_the_whole_plan(monkeypatch):
    ours, theirs = (
        np.hstack([d.observations, d.actions, d.next_observations]) for d in (TARGET, SOURCE)
    )
    both = np.vstack([np.tile(ours, (10, 1)), np.tile(theirs, (3, 1))])
    cost = cdist(*((x - both.mean(axis=0)) / both.std(axis=0) for x in (theirs, ours)), "cosine")
    plan = np.exp(-cost / (0.05 * cost.mean()))
    for _ in range(300):
        plan /= plan.sum(axis=0)
        plan /= plan.sum(axis=1, keepdims=True)
    expected = -(plan * cost).sum(axis=1)
    assert scores("otdf") == pytest.approx(expected, abs=0.01)
    # Rows outside the sample that is transported get much the same scores.
    monkeypatch.setattr(otdf, "SOURCE_ROWS", 500)
    assert np.corrcoef(scores("otdf", models=Models(Plant(LAYOUT))), expected)[0, 1] > 0.98


@pytest.mark.parametrize("name", RIVALS)
def test_units_do_not_matter_and_nor_do_rows_that_are_all_alike(name):
    small, units = (logs(20, 0), logs(50, 1, gain=-1)), np.float32([1e4, 1e-3])
    rescaled = [replace(data, frames=(data.frames + 3) * units) for data in small]
    assert scores(name, *rescaled) == pytest.approx(scores(name, *small), abs=2e-3)
    still = samples.one_step(np.zeros(10), np.zeros(10), np.ones(10))
    found = method_named(name)(Models(Plant(Pair(still, still).layout))).prepare(still, still)
    assert np.isfinite(found.rewards).all() and (found.weights is None or found.weights.min() > 0)


def test_each_of_several_sources_keeps_its_weights_in_the_mixture():
    sources = [SOURCE, logs(100, 3)]
    data = prepare_sources(Pair(TARGET, SOURCE), sources, ["otdf"], MODELS)
    large, small = data.prepared["otdf"]
    mixed = data.source_for(Candidate(0.5, "otdf", (0.5, 0.5)))
    assert mixed.weights.tolist() == large.weights.tolist() + 10 * small.weights.tolist()
    assert mixture([small, sources[1]], (0.8 / 1.8, 1 / 1.8)).weights[80:].tolist() == [1] * 100


def test_a_resumed_job_scores_no_row_again(monkeypatch, tmp_path):
    options = QUICK | {"steps": 5, "lam": "0.2,0.8", "method": RIVALS, "shares": "1,1"}
    data = logs(20, 0), [logs(40, 1), logs(40, 2, gain=-1)]
    first = adaptlam.train(*data, out=tmp_path, **options)
    assert [(row.method, row.lam) for row in first.comparison] == [
        (name, lam) for name in RIVALS for lam in (0.2, 0.8)
    ]
    policies = {file: file.read_bytes() for file in (tmp_path / "policies").iterdir()}
    assert len(set(policies.values())) == 6
    for file in (*policies, tmp_path / "result.json", tmp_path / "training.json"):
        file.unlink()
    for name in RIVALS:
        monkeypatch.setattr(method_named(name), "score", None)
    adaptlam.train(*data, out=tmp_path, **options)
    seen = data[0].observations
    for file, content in policies.items():
        (tmp_path / "before.safetensors").write_bytes(content)
        before, after = map(adaptlam.load_policy, (tmp_path / "before.safetensors", file))
        assert (before.act(seen) == after.act(seen)).all()


@pytest.mark.parametrize("name", RIVALS)
def test_images_are_refused(name, tmp_path):
    pair = samples.pair(shape=(36, 36, 3))
    with pytest.raises(adaptlam.InputError, match=f"{name} cannot be used.*these are images"):
        adaptlam.train(pair.target, pair.source, method=name, lam=0.5, out=tmp_path)

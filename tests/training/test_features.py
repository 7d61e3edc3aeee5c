"""The learned image encoder."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import adaptlam
from adaptlam.data.pair import Pair
from adaptlam.networks import attention
from adaptlam.settings.spec import make_spec
from adaptlam.training import features
from adaptlam.training.pack import Member, Pack
from tests import samples

pytestmark = pytest.mark.slow

LEARNED = samples.TINY | {"encoder": "learned"}


def beside(rows, seed, columns):
    """A red agent with a green goal on its left or right. It steps toward the goal, or away."""
    rng, row = np.random.default_rng(seed), np.arange(rows)
    y, x = rng.integers(2, 14, rows), rng.choice(columns, rows)
    side = rng.integers(2, size=rows)
    action = np.where(rng.random(rows) < 0.9, side, 1 - side)
    now, then = np.zeros((2, rows, 16, 16, 3), np.uint8)
    now[row, y, x, 0] = then[row, y, x + 2 * action - 1, 0] = 255
    now[row, y, x + 4 * side - 2, 1] = then[row, y, x + 4 * side - 2, 1] = 255
    moves = {"observations": now, "next_observations": then, "actions": action}
    return adaptlam.load(moves | {"rewards": 1.0 * (action == side), "terminals": row >= 0}), side


def test_pooling_sums_the_maps_in_bins_about_the_agent():
    w = {name: torch.zeros(shape) for name, shape in attention.shapes((64, 64, 3)).items()}
    w["second"], w["third"] = torch.eye(16), torch.eye(13, 16)
    first = torch.zeros(1, 16, 32, 32)
    first[0, 0, 20, 9] = 100
    # In the first map: on the agent, and twice in the bin 6 to 8 cells up and 1 or 2 right.
    first[0, 1, 20, 9], first[0, 1, 14, 10], first[0, 1, 13, 11] = 1, 2, 3
    expected = torch.zeros(11, 11, 12)
    expected[5, 5, 0], expected[2, 6, 0] = 1, 5
    assert_close(attention.pool(first, w)[0].expm1().view(11, 11, 12), expected)


def test_a_lesson_carries_over_to_places_that_the_data_never_shows():
    edges = [2, 3, 4, 11, 12, 13]
    pair = Pair(beside(60, 0, edges)[0], beside(600, 1, edges)[0])
    elsewhere, side = beside(200, 2, [7, 8])
    right = {}
    for encoder in ("learned", "whitened"):
        options = {"encoder": encoder, "steps": 200, "batch_size": 64, "cql_alpha": 1}
        options["act"] = "greedy"
        pack = Pack(pair, [Member(0.8, 0)], make_spec(samples.TINY | options))
        pack.train(200)
        right[encoder] = np.mean(pack.actors().act(elsewhere.observations[None])[0] == side)
    assert right["learned"] > 0.9 and right["whitened"] < 0.7


@pytest.mark.parametrize(("shape", "discrete"), [((64, 64, 3), True), ((5, 90, 1), False)])
def test_a_policy_sees_in_a_frame_what_training_had_stored_for_it(shape, discrete):
    spec = make_spec(LEARNED)
    pair = features.with_features(samples.pair(shape=shape, discrete=discrete), spec)
    part = pair.source.take(np.arange(50, 90))
    scaler = Pack(pair.replacing(source=part), [Member(0.5, 0), Member(1, 1)], spec).scaler
    seen = scaler.observations(torch.from_numpy(part.frames)[None])
    assert_close(seen, torch.from_numpy(part.features[:, 1:]).transpose(0, 1), atol=1e-3, rtol=0)
    assert 0.3 < seen.std() < 1.5


def test_a_dataset_with_no_weight_teaches_the_encoder_nothing():
    ours, theirs, other = (beside(48, seed, [4, 9])[0] for seed in range(3))

    def outputs(target, source):
        pack = Pack(Pair(target, source), [Member(x, 0) for x in (0, 0.5, 1)], make_spec(LEARNED))
        pack.train(5)
        return pack.actors().outputs(torch.from_numpy(ours.frames[None, :8])).detach()

    first = outputs(ours, theirs)
    for pair, unmoved in (
        ((ours, other), [True, False, False]),
        ((other, theirs), [False, False, True]),
    ):
        assert [torch.equal(*both) for both in zip(first, outputs(*pair), strict=True)] == unmoved


def test_frames_that_never_change_give_finite_features():
    content = samples.arrays(shape=(8, 8, 3))
    blank = adaptlam.load(content | {k: 0 * content[k] for k in content if "observations" in k})
    pair = features.with_features(Pair(blank, blank), make_spec(LEARNED))
    assert np.abs(pair.target.features).max() < 1


def test_a_job_learns_it_once_for_all_its_sources_and_exports_it(tmp_path, monkeypatch):
    target, *sources = (samples.arrays(40, seed, shape=(20, 20, 3)) for seed in range(3))
    options = LEARNED | {"folds": 2, "seeds": 1, "out": tmp_path / "run"}
    adaptlam.train(target, sources, **options)
    policy, frames = adaptlam.load_policy(tmp_path / "run"), target["observations"]
    # It is written only if it acts as the policy does.
    adaptlam.export_policy(policy, tmp_path / "policy.onnx")
    before = policy.act(frames)

    for name in ("result.json", "training.json", "policy.safetensors"):
        (tmp_path / "run" / name).unlink()
    monkeypatch.delattr(features, "fit")
    adaptlam.train(target, sources, **options)
    assert len(set(before)) > 1
    assert (adaptlam.load_policy(tmp_path / "run").act(frames) == before).all()

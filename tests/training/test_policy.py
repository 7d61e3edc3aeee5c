import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from adaptlam import InputError
from adaptlam.data.pair import Layout, Pair
from adaptlam.networks.encoders import make_encoder
from adaptlam.networks.layers import Init
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Member, Pack
from adaptlam.training.policies.policy import read_policy, to_bytes
from tests import samples


def trained(**data):
    pack = Pack(samples.pair(**data), [Member(0, 0), Member(0.7, 1)], make_spec(samples.TINY))
    pack.train(5)
    return pack


@pytest.mark.slow
def test_a_policy_acts_the_same_in_a_new_process(tmp_path):
    pack = trained(discrete=False)
    seen = pack.pair.source.observations[:9]
    (tmp_path / "policy").write_bytes(to_bytes(pack.actors().policy(1, 0.7, 1)))
    np.save(tmp_path / "seen.npy", seen)
    script = "import adaptlam, numpy; policy = adaptlam.load_policy('policy')\n"
    script += "numpy.save('did', policy(numpy.load('seen.npy')))"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = pack.actors().act(np.stack([seen, seen]))[1]
    assert_allclose(np.load(tmp_path / "did.npy"), expected, atol=1e-6)


def test_one_observation_or_a_batch():
    policy = trained().actors().policy(0, 0, 0)
    assert isinstance(policy.act([0, 1, 2]), int)
    assert policy.act(np.ones((3, 3))).shape == (3,)
    assert policy.act(np.ones((1, 3))).shape == (1,)
    with pytest.raises(InputError, match=r"shape \(3,\)"):
        policy.act(np.ones(4))
    with pytest.raises(InputError, match="NaN"):
        policy.act([0, np.nan, 0])


def test_drawn_actions_are_as_frequent_as_equally_good_logged_ones():
    data = samples.one_step(np.zeros(100), np.repeat([0, 1, 2], [60, 30, 10]), np.ones(100))
    options = {"algo": "iql", "steps": 300, "batch_size": 256, "learning_rate": 0.01}
    spec = make_spec(samples.TINY | options | {"average_last": 0.5})
    pack = Pack(Pair(data, data), [Member(0.5, 0)], spec)
    pack.train(spec.steps)
    policy, seen = pack.actors().policy(0, 0.5, 0), np.zeros((4000, 1))
    drawn, again = (policy.act(seen, rng=np.random.default_rng(0)) for _ in range(2))
    assert np.bincount(drawn) / len(seen) == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert (drawn == again).all() and not policy.act(seen).any()


def test_drawing_needs_discrete_actions_and_a_generator():
    with pytest.raises(InputError, match="Only discrete"):
        trained(discrete=False).actors().policy(0, 0, 0)([0, 1, 2], rng=np.random.default_rng())
    with pytest.raises(InputError, match="default_rng"):
        trained().actors().policy(0, 0, 0)([0, 1, 2], rng=0)


def test_images_in_any_form_that_datasets_accept():
    pack = trained(discrete=False, shape=(36, 36, 3))
    policy, image = pack.actors().policy(0, 0, 0), pack.pair.target.frames[0]
    for form in (image.transpose(2, 0, 1), image / 255, image[None]):
        assert_allclose(policy.act(form).ravel(), policy.act(image), atol=1e-6)


def test_damaged_and_newer_files_are_refused(tmp_path):
    content = to_bytes(trained().actors().policy(0, 0, 0))
    newer = content.replace(b'format\\": 2', b'format\\": 3')
    for changed, message in ((content[:-9], "damaged"), (newer, "policy format 3")):
        (tmp_path / "policy").write_bytes(changed)
        with pytest.raises(InputError, match=message):
            read_policy(tmp_path / "policy")


def test_the_nature_encoder_matches_torch_layers():
    encoder = make_encoder(Init([0, 1]), Layout("image", (64, 64, 3), "discrete", 2), "nature")
    convolutions = [nn.Conv2d(3, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)]
    images = torch.rand(2, 5, 64, 64, 3)
    expected = images[1].permute(0, 3, 1, 2)
    for theirs, ours in zip(convolutions, encoder.layers, strict=True):
        theirs.load_state_dict({"weight": ours.weight[1].permute(0, 3, 1, 2), "bias": ours.bias[1]})
        expected = theirs(expected).relu()
    torch.testing.assert_close(encoder(images)[1], expected.permute(0, 2, 3, 1).flatten(1))


def test_the_impala_encoder_has_the_published_size():
    encoder = make_encoder(Init([0]), Layout("image", (64, 64, 3), "discrete", 2), "impala")
    assert encoder(torch.rand(1, 2, 64, 64, 3)).shape == (1, 2, 2048)
    convolutions = [(3, 16), *[(16, 16)] * 4, (16, 32), *[(32, 32)] * 9]
    assert sum(p.numel() for p in encoder.parameters()) == sum(
        9 * i * o + o for i, o in convolutions
    )

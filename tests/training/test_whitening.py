import numpy as np
import pytest
import torch
from torch.testing import assert_close

from adaptlam import load
from adaptlam.data.pair import Pair
from adaptlam.networks import whitening
from adaptlam.settings.spec import make_spec
from adaptlam.training import sampler
from adaptlam.training.pack import Member, Pack
from adaptlam.training.policies.policy import read_policy, to_bytes
from tests import samples

SPEC = make_spec(samples.TINY | {"encoder": "whitened"})


def test_thumbnails_are_block_means():
    images = np.random.default_rng(0).integers(256, size=(2, 64, 32, 3), dtype=np.uint8)
    expected = images.reshape(2, 16, 4, 16, 2, 3).mean(axis=(2, 4)).reshape(2, -1) / 255
    assert_close(whitening.thumbnails(torch.from_numpy(images)), torch.tensor(expected).float())


def test_the_weighted_data_comes_out_white():
    def data(rows, seed, brightness):
        content = samples.arrays(rows, seed, shape=(2, 2, 3))
        # Neighbouring pixels move together.
        for key in ("observations", "next_observations"):
            content[key] = content[key] // 4 + content[key][:, :1] // 4 + np.uint8(brightness)
        return load(content)

    pair = Pair(data(300, 0, 0), data(900, 1, 100))
    scaler = Pack(pair, [Member(0.75, 0)], SPEC).scaler
    joined = np.concatenate([pair.target.observations, pair.source.observations])
    white = scaler.observations(torch.from_numpy(joined)[None])[0]
    assert_close(white.T @ white / len(white), torch.eye(12), atol=0.01, rtol=0)


@pytest.mark.parametrize("cache", [0, 2**29])
def test_a_member_equals_its_solo_run_with_or_without_the_cache(cache, monkeypatch):
    pair = samples.pair(shape=(4, 4, 3))
    alone = Pack(pair, [Member(0.6, 1)], SPEC)
    alone.train(10)
    monkeypatch.setattr(sampler, "MAX_CACHED_BYTES", cache)
    together = Pack(pair, [Member(0, 0), Member(0.6, 1)], SPEC)
    together.train(10)
    assert_close(
        together.values(pair.source.frames)[1],
        alone.values(pair.source.frames)[0],
        atol=1e-3,
        rtol=0,
    )


def test_whitening_travels_with_checkpoints_and_policies(tmp_path):
    pair = samples.pair(shape=(4, 4, 3), discrete=False)
    donor, heir = (Pack(pair, [Member(lam, 0)], SPEC) for lam in (0.1, 0.9))
    heir.train(1)
    donor.save(tmp_path / "pack")
    heir.load(tmp_path / "pack")
    assert_close(heir.batch().observations, donor.batch().observations)
    (tmp_path / "policy").write_bytes(to_bytes(donor.actors().policy(0, 0.1, 0)))
    frames = pair.target.frames
    assert_close(read_policy(tmp_path / "policy").act(frames), donor.actors().act(frames[None])[0])


def test_an_unweighted_source_leaves_the_whitening_alone():
    target = load(samples.arrays(shape=(4, 4, 3)))
    sources = (load(samples.arrays(seed=seed, shape=(4, 4, 3))) for seed in (1, 2))
    first, second = (Pack(Pair(target, source), [Member(0, 0)], SPEC) for source in sources)
    assert_close(first.scaler.state_dict(), second.scaler.state_dict(), atol=0, rtol=0)

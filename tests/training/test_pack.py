"""What the pack does whatever the algorithm."""

import numpy as np
import torch
from torch.testing import assert_close

from adaptlam import load
from adaptlam.data.pair import Pair
from adaptlam.settings.spec import make_spec
from adaptlam.training.optimiser import clip
from adaptlam.training.pack import Member, Pack
from tests import samples


def test_clipping_is_per_member():
    gradients = [torch.tensor([[3.0], [0.3]]), torch.tensor([[[4.0]], [[0.4]]])]
    clip(gradients, 1.0)
    assert_close([g.flatten().tolist() for g in gradients], [[0.6, 0.3], [0.8, 0.4]])


def test_scaling_is_that_of_the_weighted_data():
    pair = samples.pair()
    pack = Pack(pair, [Member(pair.concatenation_lambda, 0)], make_spec(samples.TINY))
    joined = np.concatenate([pair.target.observations, pair.source.observations])
    assert_close(pack.scaler.observation_mean.flatten().numpy(), joined.mean(axis=0))
    assert_close(pack.scaler.observation_spread.flatten().numpy(), joined.std(axis=0))


def test_a_member_sees_only_its_own_target_rows():
    target = load(samples.arrays() | {"rewards": np.arange(120)})
    members = [Member(0, 0, np.array([3, 50]))]
    pack = Pack(Pair(target, target), members, make_spec(samples.TINY | {"scale_rewards": False}))
    assert set(pack.batch().rewards[0, :8].tolist()) == {3, 50}

"""Small packs of one learner, and ways to compare them."""

from torch.testing import assert_close

from adaptlam import load
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Member, Pack
from tests import samples


class Learner:
    def __init__(self, algo, discrete):
        self.algo, self.discrete = algo, discrete

    def data(self, *args, **options):
        return load(samples.arrays(*args, discrete=self.discrete, **options))

    def pack(self, *members, pair=None, steps=0, **options):
        usual = {"algo": self.algo, "grad_clip": 0.5, "average_last": 0}
        spec = make_spec(samples.TINY | usual | options)
        pair = pair or samples.pair(discrete=self.discrete)
        pack = Pack(pair, [Member(*member) for member in members], spec)
        if steps:
            pack.train(steps)
        return pack


def weights(pack, member=0):
    state = pack.algorithm.state_dict() | pack.scaler.state_dict()
    return {name: tensor[member].cpu() for name, tensor in state.items()}


def same(one, other, tolerance=0.0):
    assert_close(one, other, atol=tolerance, rtol=tolerance)

"""From a spec's algorithm to something that trains."""

from collections.abc import Sequence

from adaptlam.data.pair import Layout, Pair
from adaptlam.settings.spec import Spec
from adaptlam.training.algorithms.registry import algorithm_for
from adaptlam.training.networks.encoders import check_encoder
from adaptlam.training.pack import Member, Pack
from adaptlam.training.tabular import TabularPack, check_tabular

AnyPack = Pack | TabularPack


def check_learnable(layout: Layout, spec: Spec) -> None:
    if spec.algo == "tabular":
        check_tabular(layout)
    else:
        algorithm_for(spec.algo, layout)
    check_encoder(layout, spec.encoder)


def make_pack(pair: Pair, members: Sequence[Member], spec: Spec) -> AnyPack:
    return (TabularPack if spec.algo == "tabular" else Pack)(pair, members, spec)

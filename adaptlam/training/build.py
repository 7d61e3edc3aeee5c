"""From an algorithm's name to something that trains."""

from collections.abc import Sequence

from adaptlam.data.pair import Layout, Pair
from adaptlam.networks.encoders import check_encoder
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training.algorithms.registry import algorithm_for
from adaptlam.training.pack import Member, Pack
from adaptlam.training.tabular import TabularPack, check_tabular

AnyPack = Pack | TabularPack


def check_learnable(layout: Layout, settings: LearnerSettings) -> None:
    if settings.algo == "tabular":
        check_tabular(layout)
    else:
        algorithm_for(settings.algo, layout)
    check_encoder(layout, settings.encoder)


def make_pack(pair: Pair, members: Sequence[Member], settings: LearnerSettings) -> AnyPack:
    return (TabularPack if settings.algo == "tabular" else Pack)(pair, members, settings)

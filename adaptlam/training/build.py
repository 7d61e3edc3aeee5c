"""From an algorithm's name to something that trains."""

from collections.abc import Sequence

from adaptlam.data.pair import Layout, Pair
from adaptlam.errors import InputError
from adaptlam.networks.encoders import check_encoder
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training.algorithms.registry import algorithm_for
from adaptlam.training.model_pack import ModelPack
from adaptlam.training.pack import Member, Pack
from adaptlam.training.tabular import TabularPack, check_tabular

ValuePack = Pack | TabularPack
AnyPack = ValuePack | ModelPack


def check_learnable(layout: Layout, settings: LearnerSettings) -> None:
    if settings.algo == "tabular":
        check_tabular(layout)
    else:
        algorithm_for(settings.algo, layout)
    check_encoder(layout, settings.encoder)
    if settings.max_change and (layout.discrete or not layout.memory):
        raise InputError(
            "max_change needs continuous actions, and vectors to observe. Leave it out."
        )
    if settings.act == "drawn" and not layout.discrete:
        raise InputError("Only discrete actions can be drawn at random. Leave out --act.")
    if settings.behaviour_penalty and (layout.discrete or settings.algo != "iql"):
        raise InputError("behaviour_penalty is for iql with continuous actions. Leave it out.")
    if len(settings.max_change) not in (0, 1, layout.action_size):
        raise InputError(
            f"Give one max_change, or one for each of the {layout.action_size} actions."
        )


def make_pack(pair: Pair, members: Sequence[Member], settings: LearnerSettings) -> ValuePack:
    """For any learner but the model learner, which needs its models too."""
    return (TabularPack if settings.algo == "tabular" else Pack)(pair, members, settings)

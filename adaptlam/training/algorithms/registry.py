"""The algorithms by name, each with a class for the kinds of action that it takes."""

from adaptlam.data.pair import Layout
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind
from adaptlam.training.algorithms.base import Algorithm
from adaptlam.training.algorithms.bc import BC
from adaptlam.training.algorithms.bcq import BCQ
from adaptlam.training.algorithms.cql import ContinuousCQL, DiscreteCQL
from adaptlam.training.algorithms.iql import IQL
from adaptlam.training.algorithms.td3bc import TD3BC

ALGORITHMS: dict[str, dict[ActionKind, type[Algorithm]]] = {
    "cql": {"discrete": DiscreteCQL, "continuous": ContinuousCQL},
    "iql": {"discrete": IQL, "continuous": IQL},
    "bcq": {"discrete": BCQ},
    "td3bc": {"continuous": TD3BC},
    "bc": {"discrete": BC, "continuous": BC},
    # It begins as a clone. `ModelPack` does the rest.
    "model": {"continuous": BC},
}


def algorithm_for(name: str, layout: Layout) -> type[Algorithm]:
    kind = layout.action_kind
    if kind not in ALGORITHMS[name]:
        others = ", ".join(other for other, kinds in ALGORITHMS.items() if kind in kinds)
        raise InputError(f"{name} does not take the data's {kind} actions. Use one of {others}.")
    return ALGORITHMS[name][kind]


def has_actor(name: str, layout: Layout) -> bool:
    return name in ALGORITHMS and bool(algorithm_for(name, layout).actor_losses)

"""Check that each plant can be learned, and that its gap matters.

Prints the normalised return on the target after plain training on one source alone.
"""

from adaptlam.data.pair import Pair
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Member, Pack
from experiments.plants import FAMILIES
from experiments.plants.family import Family

EPISODES = 200


def learned(family: Family, gap: float, seed: int = 0) -> float:
    data, spec = family.source(gap), make_spec(family.settings | {"average_last": 0})
    pack = Pack(Pair(data, data), [Member(1, seed)], spec)
    pack.train(spec.steps)
    returns, _ = family.score(pack.actors().policy(0, 1, seed), EPISODES)
    return float(family.normalised(returns.mean()))


if __name__ == "__main__":
    for name, family in FAMILIES.items():
        print(name, *(f"gap {gap}: {learned(family, gap):.2f}" for gap in (0, 1, -1)), sep="  ")

"""The learned encoder's policies on levels that neither dataset has, beside random actions.

Each is CQL at λ = 0.5, on the first replicate of `procgen_learned.yaml` with the far source.
"""

import argparse
from pathlib import Path

import numpy as np

from adaptlam.data import io
from adaptlam.data.pair import Pair
from adaptlam.envs.factory import env_factory
from adaptlam.scoring import stats
from adaptlam.scoring.levels import level_returns
from adaptlam.study.plan import read_plan
from adaptlam.training.pack import Member, Pack
from experiments.benchmark.store import publish
from experiments.pixels.prior import HERE
from experiments.procgen_random import episode_return

LEVELS = range(5000, 5150)


def summary(returns):
    mean, interval = stats.estimate(returns)
    return np.round([mean, *interval], 2).tolist()


def compare(plan, cell, folder):
    spec, rng = plan.spec(cell, 0), np.random.default_rng(0)
    pair = Pair(*(io.load(folder / f"data/{recipe.key}.npz") for recipe in plan.recipes(cell, 0)))
    pack = Pack(pair, [Member(0.5, 0)], spec)
    pack.train(spec.steps)
    factory = env_factory(cell.env, {"levels": f"{LEVELS[0]}-{LEVELS[-1]}"}, spec.episode_cap)
    ours = level_returns(pack.actors().policy(0, 0.5, 0).act, factory.procgen, LEVELS, 32)
    with factory() as env:
        random = np.array([episode_return(env, level, rng) for level in LEVELS])
    returns = np.array([ours[level] for level in LEVELS])
    return {
        "policy": summary(returns),
        "random": summary(random),
        "gain": summary(returns - random),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="The study's --out, which has the datasets.")
    folder, plan = parser.parse_args().folder, read_plan(HERE / "procgen_learned.yaml", {})
    cells = [c for c in plan.cells() if (c.algo, c.source, c.target_size) == ("cql", "0-99", 1000)]
    publish("pixels/unseen", {cell.env: compare(plan, cell, folder) for cell in cells})


if __name__ == "__main__":
    main()

"""The study's policies beside random actions, on the target's levels and on unseen ones.

Each is CQL at λ = 0.5, on the first replicate of `procgen_cpu.yaml` with the far source. It plays
each level once greedily, and once drawing its actions.
"""

import argparse
from contextlib import ExitStack
from functools import partial
from itertools import compress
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

LEVELS = {"target's levels": range(100, 200), "unseen levels": range(7000, 7150)}
AT_ONCE = 50


def summary(returns):
    mean, interval = stats.estimate(returns)
    return np.round([mean, *interval], 2).tolist()


def random_return(env, level, rng):
    env.reset(options={"level": level})
    total, over = 0.0, False
    while not over:
        _, reward, terminated, truncated, _ = env.step(int(rng.integers(env.action_space.n)))
        total, over = total + reward, terminated or truncated
    return total


def played_in_full(act, factory, levels):
    """Scoring's shortcuts hold only for a policy that always answers a frame in the same way."""
    returns = np.zeros(len(levels))
    with ExitStack() as stack:
        envs = [stack.enter_context(factory()) for _ in levels]
        frames = [e.reset(options={"level": n})[0] for e, n in zip(envs, levels, strict=True)]
        live = list(range(len(levels)))
        while live:
            steps = [envs[k].step(int(a)) for k, a in zip(live, act(np.stack(frames)), strict=True)]
            returns[live] += [step[1] for step in steps]
            going = [not (step[2] or step[3]) for step in steps]
            frames, live = [step[0] for step in compress(steps, going)], [*compress(live, going)]
    return returns


def scored(policy, factory, levels):
    rng, greedy = np.random.default_rng(0), level_returns(policy.act, factory.procgen, levels, 32)
    parts = (levels[start : start + AT_ONCE] for start in range(0, len(levels), AT_ONCE))
    drawing = partial(policy.act, rng=rng)
    ours = {
        "greedy": np.array([greedy[level] for level in levels]),
        "drawn": np.concatenate([played_in_full(drawing, factory, part) for part in parts]),
    }
    with factory() as env:
        random = np.array([random_return(env, level, rng) for level in levels])
    gains = {f"{way} less random": returns - random for way, returns in ours.items()}
    return {name: summary(each) for name, each in ({"random": random} | ours | gains).items()}


def compare(plan, cell, folder):
    spec = plan.spec(cell, 0)
    pair = Pair(*(io.load(folder / f"data/{recipe.key}.npz") for recipe in plan.recipes(cell, 0)))
    pack = Pack(pair, [Member(0.5, 0)], spec)
    pack.train(spec.steps)
    policy, found = pack.actors().policy(0, 0.5, 0), {}
    for name, levels in LEVELS.items():
        factory = env_factory(cell.env, {"levels": f"{levels[0]}-{levels[-1]}"}, spec.episode_cap)
        found[name] = scored(policy, factory, levels)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="The study's --out, which has the datasets.")
    folder, plan = parser.parse_args().folder, read_plan(HERE / "procgen_cpu.yaml", {})
    cells = [c for c in plan.cells() if (c.algo, c.source, c.target_size) == ("cql", "0-99", 1000)]
    publish("pixels/unseen", {cell.env: compare(plan, cell, folder) for cell in cells})


if __name__ == "__main__":
    main()

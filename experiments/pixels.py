"""The policy that `train` saves on each Procgen game, against random play on the target's levels.

    python -m experiments.pixels STUDY_FOLDER

The folder is the `--out` of `procgen_cpu.yaml`, whose datasets are collected if it lacks them. Each
job has the smallest target and the farthest source, which shares no level with the target. It runs
with `--env` and without, and skips what is stored.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import adaptlam
from adaptlam.envs.factory import env_factory
from adaptlam.progress import Progress
from adaptlam.scoring import stats
from adaptlam.scoring.levels import spread
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.study.plan import read_plan
from adaptlam.study.runner import dataset_file
from adaptlam.training.policies.policy import actors_of
from experiments.outside.runs import RESULTS, command, read, store

EPISODES, SEED = 200, 9000


def summary(returns):
    mean, interval = stats.estimate(returns)
    return [mean, *interval]


def random_returns(factory, levels):
    rng, returns = np.random.default_rng(SEED), np.zeros(len(levels))
    with factory() as env:
        for k, level in enumerate(levels):
            env.reset(options={"level": level})
            over = False
            while not over:
                _, reward, terminated, truncated, _ = env.step(rng.integers(env.action_space.n))
                returns[k], over = returns[k] + reward, terminated or truncated
    return returns


def measure(plan, cell, folder, with_env):
    target, source = (dataset_file(recipe, folder, Progress()) for recipe in plan.recipes(cell, 0))
    given = ["--target", target, "--source", source, "--encoder=learned", "--history=none"]
    given += ["--env", cell.env, "--env-arg", f"levels={plan.target['levels']}"] * with_env
    with tempfile.TemporaryDirectory() as out:
        seconds, _ = command("train", *given, "--out", out)
        kept, policy = adaptlam.load_result(out).policy, adaptlam.load_policy(out)
    factory, seeds = (
        env_factory(cell.env, plan.target, 1000),
        episode_seeds(SEED, Purpose.SCORE, EPISODES),
    )
    ours = rollouts(actors_of(policy), factory, seeds[None])[0]
    theirs = random_returns(factory, spread(factory.procgen.levels, seeds))
    # Both play each level twice, and a level is the unit of the interval.
    gains = (ours - theirs).reshape(-1, len(factory.procgen.levels)).mean(axis=0)
    about = {"kept": kept.candidate, "lambda": kept.lam, "act": kept.act, "seconds": seconds}
    return about | {"policy": ours.mean(), "random": theirs.mean(), "gain": summary(gains)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    plan = read_plan(Path(__file__).with_name("procgen_cpu.yaml"), {})
    first = {}
    for cell in plan.cells():
        first.setdefault(cell.env, cell)
    for way, env in product(("no-env", "env"), first):
        if env not in read("pixels", way, RESULTS.parent):
            found = measure(plan, first[env], folder, with_env=way == "env")
            store("pixels", way, env, found, RESULTS.parent)


if __name__ == "__main__":
    main()

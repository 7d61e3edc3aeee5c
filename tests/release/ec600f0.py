"""Writes ec600f0.tar.xz: what that release stored. making.py says how to run it."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import adaptlam
from adaptlam.data.io import save
from tests.release import a696830, making
from tests.release.making import TINY, command, has_finished_trial, has_policy

ARCHIVE = Path(__file__).resolve().with_suffix(".tar.xz")
IQL = TINY | {"algo": "iql"}
TANK = IQL | {"target": "tank.csv", "source": "simulator.csv", "columns": "costs=spill"}
SEARCH = {"seeds": 1, "tuner": "grid", "grid": [0.2, 0.7]}
# Correcting too would need 26 episodes.
CAPPED = IQL | SEARCH | a696830.DATA | a696830.PENDULUM | {"max_episodes": 18}
RUNS = {
    "default": ("train", TANK),
    "given": ("train", TANK | {"lam": [0.3, 0.8], "score_by": "model"}),
    "spelt-out": ("train", TANK | {"lam": 0.5, "method": "auto", "average_last": None}),
    "adaptive": ("train", TANK | {"lam": "adaptive"}),
    "paper": ("train", TANK | {"preset": "paper"}),
    "several": ("train", TANK | {"source": ["simulator.csv", "weak.csv"]}),
    "limited": ("train", TANK | {"max_cost": 3, "method": "corrected", "actor_lam": "lam,0"}),
    "steps": ("train", IQL | {"target": "steps.npz", "source": "simulator.csv"}),
    "model": ("tune", TANK | SEARCH),
    "fitted-q": ("tune", TANK | SEARCH | {"fqe_steps": 5, "method": "plain"}),
    "capped": ("tune", CAPPED),
}
UNFINISHED = {
    **dict.fromkeys(("given", "spelt-out", "adaptive", "several", "steps"), has_policy),
    "default": lambda run: (run / "prediction.json").exists(),
    "paper": lambda run: (run / "prediction.json").exists(),
    "fitted-q": lambda run: has_finished_trial(run / "search.json"),
    "capped": lambda run: has_finished_trial(run / "search.json"),
}
STUDY = a696830.STUDY | {"replicates": 1, "settings": TINY | {"episodes": 2, "preset": "paper"}}
SERVED = TANK | SEARCH | {"method": "plain", "fqe_steps": 5}


def tank(episodes, seed, leak=0.0, gain=1.0):
    """A valve fills a tank, which spills when it is high and trips when it is higher."""
    rng, steps = np.random.default_rng(seed), []
    for episode in range(episodes):
        level, flow = rng.uniform(-1, 1, 2)
        for step in range(10):
            valve = rng.uniform(-1, 1)
            after = 0.8 * level + 0.5 * gain * valve - leak + rng.normal(0, 0.02), 0.3 * level
            tripped = int(after[0] > 0.8)
            outcome = -abs(after[0]), int(after[0] > 0.4), tripped, int(step == 9 and not tripped)
            steps.append((episode, level, flow, valve, *after, *outcome))
            level, flow = after
            if tripped:
                break
    names = "episode obs_level obs_flow action_valve next_obs_level next_obs_flow reward spill"
    return pd.DataFrame(steps, columns=[*names.split(), "terminated", "truncated"]).round(4)


def write_datasets():
    tank(12, 0).to_csv("tank.csv", index=False)
    tank(30, 1, leak=0.2).to_csv("simulator.csv", index=False)
    tank(30, 2, gain=0.6).to_csv("weak.csv", index=False)
    step_log = tank(16, 3).drop(columns=["next_obs_level", "next_obs_flow"])
    save(steps := adaptlam.load(step_log, columns="costs=spill"), Path("steps.npz"))
    assert steps.terminated.any()
    rewards = {name: adaptlam.load(name).rewards.tolist() for name in ("tank.csv", "steps.npz")}
    return rewards | a696830.write_datasets()


def write_policies():
    """Those of the runs, and one for each kind of network that this release added."""
    rng = np.random.default_rng(0)
    levels = rng.uniform(-1, 1, (12, 2)).round(2)
    runs = "default", "given", "paper", "several", "limited", "steps"
    probes = {name: making.keep_policy(name, f"runs/{name}", levels) for name in runs}
    images = rng.integers(256, size=(60, 16, 16, 3), dtype=np.uint8)
    data = {"observations": images, "actions": rng.integers(3, size=60)}
    data |= {"rewards": rng.normal(size=60), "terminals": np.ones(60)}
    options = IQL | {"lam": 0.3, "encoder": "learned", "history": "none"}
    adaptlam.train(data, data, out="scratch/learned", **options)
    return probes | {"learned": making.keep_policy("learned", "scratch/learned", images[:4])}


def main(folder):
    making.enter(folder)
    figures = {"rewards": write_datasets()}
    making.write_runs(RUNS, UNFINISHED)
    figures["probes"] = write_policies()
    making.write_study(STUDY)
    figures["jobs"] = making.write_service(SERVED, {"algo": "bcq"}, {"seed": 1}, "search.json")
    command("history export past.json")
    making.write_archive(ARCHIVE, figures)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

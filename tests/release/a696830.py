"""Writes a696830.tar.xz: what release 0.1.0 stored. making.py says how to run it."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import adaptlam
from tests.release import making
from tests.release.making import TINY, command, has_finished_trial, has_policy, rows

ARCHIVE = Path(__file__).resolve().with_suffix(".tar.xz")
DATA = {"target": "target.npz", "source": "source.h5"}
# Continuous actions and short episodes keep the scores smooth, so that they hold on other CPUs.
PENDULUM = {"env": "Pendulum-v1", "env_args": {"max_episode_steps": 10}, "episodes": 2}
SCORED = DATA | TINY | PENDULUM
SEARCHED = SCORED | {"algo": "iql", "seeds": 1}
SERVED = SEARCHED | {"tuner": "grid", "grid": [0.2, 0.7]}
GRID = SERVED | {"history": "none"}
OPTUNA = {"trials": 4, "warm_start": True, "sampler": "tpe", "prune": True, "time_budget": 600}
RUNS = {
    "train": ("train", SCORED | {"lam": [0, 0.3, 1], "seeds": 2}),
    "auto": ("train", SCORED | {"lam": "auto", "algo": "td3bc", "seeds": 2}),
    "sweep": ("train", SCORED | {"lam": [i / 12 for i in range(13)], "algo": "td3bc", "seeds": 2}),
    "adaptive": ("train", SCORED | {"lam": "adaptive", "algo": "iql"}),
    "grid": ("tune", GRID),
    "capped": ("tune", GRID | {"grid": [0.1, 0.4, 0.6, 0.9], "episodes": 4, "max_episodes": 48}),
    "optuna": ("tune", SEARCHED | OPTUNA | {"also_search": "expectile", "compare_adaptive": True}),
    "offline": ("tune", DATA | TINY | {"algo": "iql", "seeds": 1, "trials": 2, "fqe_steps": 5}),
    "population": ("tune", SEARCHED | {"tuner": "pbt", "trials": 2, "generations": 2}),
}
UNFINISHED = {
    "auto": has_policy,
    "sweep": lambda run: has_finished_trial(run / "training.json"),
    "capped": lambda run: has_finished_trial(run / "search.json"),
    "population": lambda run: (run / "generations/1.zip").exists() and rows(run / "search.json"),
}
STUDY = {
    "name": "Gravity",
    "target": {"max_episode_steps": 10},
    "sources": {"far": {"g": 4, "max_episode_steps": 10}},
    "source_size": 60,
    "policy": "random",
    "noise": 0,
    "lambdas": [0, 0.3, 1],
    "replicates": 2,
    "seed": 0,
    "settings": TINY | {"episodes": 2},
    "matrix": [
        {"envs": ["Pendulum-v1"], "algos": ["iql"], "sources": ["far"], "target_sizes": [50]}
    ],
}


def write_datasets():
    collect = "collect --env Pendulum-v1 --env-arg max_episode_steps=10"
    command(f"{collect} --transitions 60 --out target.npz")
    command(f"{collect} --env-arg g=4 --transitions 120 --seed 1 --out source.h5")
    return {name: adaptlam.load(name).rewards.tolist() for name in DATA.values()}


def write_policies():
    """One for each algorithm and kind of observation, with its actions on some probes."""
    rng = np.random.default_rng(0)
    vectors, states = rng.normal(size=(60, 3)).round(2), rng.integers(5, size=60)
    images = rng.integers(256, size=(60, 4, 4, 3), dtype=np.uint8)
    ids, forces = rng.integers(3, size=60), rng.uniform(-2, 3, (60, 2))
    cases = {
        **{f"{algo}-discrete": (algo, vectors, ids) for algo in ("cql", "iql", "bcq")},
        **{f"{algo}-continuous": (algo, vectors, forces) for algo in ("cql", "iql", "td3bc")},
        "tabular": ("tabular", states, ids),
        "states": ("iql", states, forces),
        "whitened": ("iql", images, forces),
        "named": ("iql", vectors, forces),
    }
    probes = {}
    for name, (algo, observations, actions) in cases.items():
        data = {"actions": actions, "rewards": rng.normal(size=60), "terminals": np.ones(60)}
        if name == "named":
            names = ["obs_x", "obs_v", "obs_heat", "action_left", "action_right", "reward", "done"]
            data = pd.DataFrame(np.column_stack([observations, *data.values()]), columns=names)
        else:
            data["observations"] = observations
        options = TINY | {"algo": algo, "lam": 0.3, "learning_rate": 0.03, "history": "none"}
        options |= {"encoder": "whitened"} if name == "whitened" else {}
        adaptlam.train(data, data, out=f"scratch/{name}", **options)
        seen = observations[: 2 if name == "whitened" else 12]
        probes[name] = making.keep_policy(name, f"scratch/{name}", seen)
    return probes


def main(folder):
    making.enter(folder)
    figures = {"rewards": write_datasets(), "probes": write_policies()}
    making.write_runs(RUNS, UNFINISHED)
    making.write_study(STUDY)
    unfit = {"env": "CartPole-v1"}
    figures["jobs"] = making.write_service(SERVED, unfit, unfit, "study.db")
    command("history export past.json")
    figures["predictions"] = {
        history: adaptlam.predict(**DATA, history=history, algo="iql", **TINY).model_dump()
        for history in ("none", "past.json")
    }
    making.write_archive(ARCHIVE, figures, ["runs/sweep/policies"])


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

"""Writes stored.tar.xz: what a user of release 0.1.0 (commit a696830) could have on disk.

Run it with that release's Python, in a folder that does not exist yet:

    python tests/release/make.py /srv/plant

The archive records a promise, so never make it again with later code.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import adaptlam

ARCHIVE = Path(__file__).resolve().with_name("stored.tar.xz")
DATA = "target.npz", "source.h5"
TINY = {"steps": 10, "hidden": 4, "batch_size": 16}
# Continuous actions and short episodes keep the scores smooth, so that they hold on other CPUs.
SCORED = TINY | {"env": "Pendulum-v1", "env_args": {"max_episode_steps": 10}, "episodes": 2}
SEARCHED = SCORED | {"algo": "iql", "seeds": 1}
GRID = SEARCHED | {"tuner": "grid", "grid": [0.2, 0.7], "history": "none"}
OPTUNA = {"trials": 4, "warm_start": True, "sampler": "tpe", "prune": True, "time_budget": 600}
RUNS = {
    "train": ("train", SCORED | {"lam": [0, 0.3, 1], "seeds": 2}),
    "auto": ("train", SCORED | {"lam": "auto", "algo": "td3bc", "seeds": 2}),
    "sweep": ("train", SCORED | {"lam": [i / 12 for i in range(13)], "algo": "td3bc", "seeds": 2}),
    "adaptive": ("train", SCORED | {"lam": "adaptive", "algo": "iql"}),
    "grid": ("tune", GRID),
    "capped": ("tune", GRID | {"grid": [0.1, 0.4, 0.6, 0.9], "episodes": 4, "max_episodes": 48}),
    "optuna": ("tune", SEARCHED | OPTUNA | {"also_search": "expectile", "compare_adaptive": True}),
    "offline": ("tune", TINY | {"algo": "iql", "seeds": 1, "trials": 2, "fqe_steps": 5}),
    "population": ("tune", SEARCHED | {"tuner": "pbt", "trials": 2, "generations": 2}),
}
# Each of these is also kept as it stood when the condition first held.
UNFINISHED = {
    "auto": lambda run: any(run.glob("policies/*.safetensors")),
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


def rows(record):
    return json.loads(record.read_text())["rows"] if record.exists() else []


def has_finished_trial(record):
    return any(row["score"] is not None for row in rows(record))


def command(line):
    subprocess.run([sys.executable, "-m", "adaptlam", *line.split()], check=True)


@contextmanager
def service(*flags, variables=None):
    """`adaptlam serve` on a free port. Yields its address."""
    log, line = Path("serve.log"), [sys.executable, "-m", "adaptlam", "serve", "--port=0", *flags]
    with log.open("w") as output:
        process = subprocess.Popen(line, stderr=output, env=variables)
    try:
        while not (found := re.search(r"Open (http://\S+)/#token=", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        yield found[1]
    finally:
        process.terminate()
        process.wait(120)


def write_datasets():
    collect = "collect --env Pendulum-v1 --env-arg max_episode_steps=10"
    command(f"{collect} --transitions 60 --out target.npz")
    command(f"{collect} --env-arg g=4 --transitions 120 --seed 1 --out source.h5")
    return {name: adaptlam.load(name).rewards.tolist() for name in DATA}


def write_runs():
    def copy_unfinished(event, _):
        # Files are put in place by renaming, so a kill just before one leaves exactly this.
        if event == "os.rename":
            for name, reached in UNFINISHED.items():
                if not Path("unfinished", name).exists() and reached(Path("runs", name)):
                    shutil.copytree(Path("runs", name), Path("unfinished", name))

    sys.addaudithook(copy_unfinished)
    for name, (job, options) in RUNS.items():
        getattr(adaptlam, job)(*DATA, out=f"runs/{name}", **options)
        print("Wrote", name, flush=True)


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
    Path("policies").mkdir()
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
        path = shutil.copy(f"scratch/{name}/policy.safetensors", f"policies/{name}.safetensors")
        seen = observations[: 2 if name == "whitened" else 12]
        probes[name] = [seen.tolist(), adaptlam.load_policy(path).act(seen).tolist()]
    return probes


def write_service():
    """A job in each state: the service stops while one runs and another waits behind it."""
    settings = {key: value for key, value in GRID.items() if key != "history"}
    with service("--max-running=1") as address, adaptlam.Client(address) as client:

        def submit(name, **changes):
            return client.submit(*DATA, name=name, key=name, **settings | changes).id

        submit("succeeded")
        submit("failed", env="CartPole-v1")
        running = submit("running")
        client.cancel(submit("cancelled"))
        submit("queued", env="CartPole-v1")
        while not Path("home/service/runs", running, "study.db").exists():
            time.sleep(0.1)
        return {job.name: job.model_dump(mode="json") for job in client.jobs()}


def archive():
    """Without what can be made again, or names this machine."""
    left_out = (
        *("report.html", "tensorboard", ".checkpoints", "scratch", "serve.log", "token", "*.png"),
        *("runs/sweep/policies", "jobs.db-shm"),
    )

    def anonymous(entry):
        if not any(Path(entry.name).match(pattern) for pattern in left_out):
            return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(ARCHIVE, "w:xz", preset=9) as packed:
        for path in sorted(Path().iterdir()):
            packed.add(path, filter=anonymous)


def main(folder):
    from tuners import cluster

    folder.mkdir(parents=True)
    os.chdir(folder)
    os.environ["ADAPTLAM_HOME"] = str(folder / "home")
    figures = {"folder": str(folder), "rewards": write_datasets(), "probes": write_policies()}
    with cluster.local(cpus=2):
        write_runs()
    Path("study.yaml").write_text(json.dumps(STUDY))
    command("study study.yaml --out study")
    figures["jobs"] = write_service()
    command("history export past.json")
    figures["predictions"] = {
        history: adaptlam.predict(*DATA, history=history, algo="iql", **TINY).model_dump()
        for history in ("none", "past.json")
    }
    Path("figures.json").write_text(json.dumps(figures))
    archive()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

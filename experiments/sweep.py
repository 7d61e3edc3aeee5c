"""Whole λ sweeps in adaptlam and in d3rlpy: wall time on one core (Linux), and returns.

python -m experiments.sweep PYTHON [TASK]...

PYTHON is the interpreter of an environment with d3rlpy. Times include start-up and evaluation.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from adaptlam.data.io import save
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress
from adaptlam.scoring import stats
from adaptlam.settings.groups import PAPER_GRID

SWEEP, ONE_LAMBDA = {"lam": PAPER_GRID, "seeds": 3}, {"lam": (0.5,), "seeds": 6}
# d3rlpy's default.
NO_NORM = {"layer_norm": False}
# d3rlpy neither corrects the source nor averages weights.
AS_PEER = {"algo": "cql", "gamma": 0.99, "method": "plain", "average_last": 0}
CARTPOLE, PENDULUM = {"env": "CartPole-v1"} | NO_NORM, {"env": "Pendulum-v1", "gamma": 0.95}
MAZE = {"env": "procgen:maze", "env_args": {"levels": "100-199"}, "episodes": 100, "gamma": 0.9}
PIXELS = {"encoder": "learned", "steps": 1000, "batch_size": 64, "cql_alpha": 4}
# The source's arguments, the settings that differ from the defaults, and d3rlpy's TD loss.
TASKS = {
    "cartpole": ({"length": 1.0}, CARTPOLE | SWEEP, "own"),
    "cartpole_squared": ({"length": 1.0}, CARTPOLE | ONE_LAMBDA, "squared"),
    "pendulum": ({"g": 6.0}, PENDULUM | NO_NORM | {"algo": "iql"} | ONE_LAMBDA, "own"),
    "pendulum_cql": ({"g": 6.0}, PENDULUM | {"steps": 2000, "cql_stride": 8} | SWEEP, "own"),
    "maze": ({"levels": "50-149"}, MAZE | PIXELS | SWEEP, "own"),
}


def timed(*line):
    """The JSON that a command prints last, and its wall seconds."""
    started = time.perf_counter()
    done = subprocess.run(line, check=True, capture_output=True, text=True)
    return json.loads(done.stdout.splitlines()[-1]), round(time.perf_counter() - started, 1)


def ours(options):
    with tempfile.TemporaryDirectory() as folder:
        (spec := Path(folder, "job.yaml")).write_text(json.dumps(options))
        flags = spec, "--history=none", "--json", f"--out={folder}/run"
        result, seconds = timed(sys.executable, "-m", "adaptlam", "train", *flags)
    return [list(row["seed_scores"].values()) for row in result["comparison"]], seconds


def summary(returns):
    """Mean and 95% interval over seeds, for each λ and then for the seeds' means over λ."""
    rows = [*returns, np.mean(returns, axis=0)]
    return [np.round([m, *ends], 1).tolist() for m, ends in map(stats.estimate, rows)]


def compare(peer, physics, options, loss, folder):
    options = options | {"target": f"{folder}/target.npz", "source": f"{folder}/source.npz"}
    env, policy = options["env"], "expert" if "encoder" in options else "random"
    target = collect(env, 1000, Progress(), env_args=options.get("env_args", {}), policy=policy)
    save(target, Path(options["target"]))
    source = collect(env, 40_000, Progress(), env_args=physics, policy=policy, seed=1)
    save(source, Path(options["source"]))
    runs = {
        "adaptlam": ours(AS_PEER | options),
        "d3rlpy": timed(peer, "-m", "experiments.peer", json.dumps(options), loss),
    }
    found = {"lambdas": options["lam"]}
    if len(options["lam"]) > 1:
        found["seconds"] = {name: seconds for name, (_, seconds) in runs.items()}
        found["seconds"]["adaptlam --lam auto"] = ours(options | {"lam": "auto", "seeds": 1})[1]
    return found | {
        "returns": {name: np.round(returns, 1).tolist() for name, (returns, _) in runs.items()},
        "intervals": {name: summary(returns) for name, (returns, _) in runs.items()},
    }


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"
    peer, *chosen = sys.argv[1:]
    for task in chosen or TASKS:
        with tempfile.TemporaryDirectory() as folder:
            text = json.dumps(compare(peer, *TASKS[task], folder))
        print(text)
        (Path(__file__).parent / "results" / f"sweep_{task}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()

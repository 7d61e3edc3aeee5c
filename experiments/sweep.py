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

CARTPOLE = {"env": "CartPole-v1", "lam": PAPER_GRID, "seeds": 3}
ONE_LAMBDA = {"lam": (0.5,), "seeds": 6}
# The source's physics, the settings that differ from the defaults, and d3rlpy's TD loss.
TASKS = {
    "cartpole": ({"length": 1.0}, CARTPOLE, "own"),
    "cartpole_squared": ({"length": 1.0}, CARTPOLE | ONE_LAMBDA, "squared"),
    "pendulum": (
        {"g": 6.0},
        {"env": "Pendulum-v1", "algo": "iql", "gamma": 0.95} | ONE_LAMBDA,
        "own",
    ),
}


def timed(*line):
    """The JSON that a command prints last, and its wall seconds."""
    started = time.perf_counter()
    done = subprocess.run(line, check=True, capture_output=True, text=True)
    return json.loads(done.stdout.splitlines()[-1]), round(time.perf_counter() - started, 1)


def ours(options):
    texts = {k: ",".join(map(str, v)) if isinstance(v, tuple) else v for k, v in options.items()}
    flags = [f"--{name}={text}" for name, text in texts.items()]
    with tempfile.TemporaryDirectory() as out:
        flags += ["--no-layer-norm", "--history=none", "--json", f"--out={out}"]
        result, seconds = timed(sys.executable, "-m", "adaptlam", "train", *flags)
    return [list(row["seed_scores"].values()) for row in result["comparison"]], seconds


def summary(returns):
    """Mean and 95% interval over seeds, for each λ and then for the seeds' means over λ."""
    rows = [*returns, np.mean(returns, axis=0)]
    return [[round(m), *map(round, ends)] for m, ends in map(stats.estimate, map(np.array, rows))]


def compare(peer, physics, options, loss, folder):
    options = options | {"target": f"{folder}/target.npz", "source": f"{folder}/source.npz"}
    save(collect(options["env"], 1000, Progress()), Path(options["target"]))
    source = collect(options["env"], 40_000, Progress(), env_args=physics, seed=1)
    save(source, Path(options["source"]))
    runs = {
        "adaptlam": ours(options),
        "d3rlpy": timed(
            peer, "-m", "experiments.peer", json.dumps(options | {"layer_norm": False}), loss
        ),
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

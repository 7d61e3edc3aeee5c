"""Time per step and peak memory as the source grows from 40,000 to 4,000,000 rows (Linux).

python -m experiments.scaling
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

from adaptlam.data.formats import native
from adaptlam.training.allocator import keep_freed_memory
from adaptlam.training.pack import Pack
from experiments import synthetic
from experiments.measure import measure
from experiments.throughput import CASES, PACKS, milliseconds

ROWS = (40_000, 400_000, 4_000_000)
# On two cores, these shares of a CPU let 1, 2 and 4 trials run at once.
CPUS_PER_TRIAL = {1: 2, 2: 1, 4: 0.5}


class Noise(gym.Env):
    """Has the spaces of the synthetic data."""

    observation_space = gym.spaces.Box(-1, 1, synthetic.VECTOR)
    action_space = gym.spaces.Discrete(synthetic.CHOICES)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action), False, False, {}


gym.register("Noise-v0", "experiments.scaling:Noise", max_episode_steps=10)


def step_times(members):
    """Of the cheapest step, in which fetching the samples counts most."""
    spec = CASES[0].spec()
    packs = {rows: Pack(synthetic.pair(True, rows=rows), members, spec).train for rows in ROWS}
    return {rows: round(np.median(ms), 3) for rows, ms in milliseconds(packs, 0.7, 7).items()}


def save(path, rows, seed):
    """Writes a flat npz file, and returns the bytes of its arrays."""
    arrays = native.to_arrays(synthetic.dataset(rows, True, synthetic.VECTOR, seed))
    np.savez(path, **arrays)
    return sum(array.nbytes for array in arrays.values())


def peak(folder, *arguments):
    """Megabytes of a whole job's processes together."""
    data = ["--target", f"{folder}/target.npz", "--source", f"{folder}/source.npz"]
    data += ["--algo", "cql"]
    scoring = ["--env", "experiments.scaling:Noise-v0", "--episodes", "2", "--history", "none"]
    with tempfile.TemporaryDirectory() as out:
        line = [sys.executable, "-m", "adaptlam", *arguments, *data, *scoring, "--out", out]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        status, _, most = measure([*line, "--steps", "200", "--seeds", "1"], 0.05, **quiet)
    assert status == 0, line
    return round(most / 1e6)


def memory(rows):
    with tempfile.TemporaryDirectory() as folder:
        size = save(f"{folder}/target.npz", 1000, 0) + save(f"{folder}/source.npz", rows, 1)
        found = {"data": round(size / 1e6), "train": peak(folder, "train")}
        for trials, cpus in CPUS_PER_TRIAL.items():
            grid = "--tuner", "grid", "--cpus-per-trial", str(cpus)
            found[f"tune, {trials} at once"] = peak(folder, "tune", *grid)
    print(rows, found, flush=True)
    return found


def main():
    torch.set_num_threads(1)
    keep_freed_memory()
    times = {size: step_times(PACKS[size]) for size in (1, 21)}
    print(times, flush=True)
    record = {"ms_per_step": times, "megabytes": {rows: memory(rows) for rows in ROWS}}
    path = Path(__file__).parent / "results" / "scaling.json"
    path.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()

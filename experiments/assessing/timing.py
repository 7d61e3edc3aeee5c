"""Time `adaptlam assess` at the demo's size, from the command's start to its end."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import adaptlam
from adaptlam.cli.demo import DEMOS
from adaptlam.data.io import save
from adaptlam.envs.factory import env_factory
from adaptlam.envs.record import behaviour_steps, keep, random_behaviour

# The demo's episodes are this long, though its logs stop after 20 steps.
HORIZON = 200


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats, demo, seconds = parser.parse_args().repeats, DEMOS["pendulum"], []
    with tempfile.TemporaryDirectory() as folder:
        paths, run = [Path(folder, name) for name in ("target.npz", "source.npz")], f"{folder}/run"
        for seed, (rows, arguments) in enumerate((demo.target, demo.source)):
            env = env_factory(demo.env, arguments, 1000)
            steps = behaviour_steps(env, random_behaviour(env.adapter), seed)
            save(keep(env, steps, rows), paths[seed])
        # How well the policy was trained does not change the time.
        adaptlam.train(*paths, lam=0.5, steps=20, history="none", out=run)
        line = [sys.executable, "-m", "adaptlam", "assess", run, "--horizon", str(HORIZON)]
        for _ in range(repeats):
            started = time.perf_counter()
            subprocess.run(line, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
    print(f"adaptlam assess: {np.median(seconds):.1f} s, the median of {repeats}")


if __name__ == "__main__":
    main()

"""Wall time of `adaptlam predict` with default settings, for N = 1,000 and N' = 40,000."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from adaptlam.data.io import save
from adaptlam.pipeline.collecting import collect
from adaptlam.progress import Progress

TASKS = {"CartPole-v1": {"length": 1.0}, "Pendulum-v1": {"g": 6.0}}


def main():
    with tempfile.TemporaryDirectory() as folder:
        for env, physics in TASKS.items():
            target, source = Path(folder, f"{env}-target.npz"), Path(folder, f"{env}-source.npz")
            save(collect(env, 1000, Progress()), target)
            save(collect(env, 40_000, Progress(), env_args=physics, seed=1), source)
            for algo in ("cql", "iql"):
                line = ["predict", "--target", target, "--source", source, "--algo", algo]
                started = time.perf_counter()
                subprocess.run(
                    [sys.executable, "-m", "adaptlam", *line], check=True, capture_output=True
                )
                print(f"{env}, {algo}: {time.perf_counter() - started:.1f} s", flush=True)


if __name__ == "__main__":
    main()

"""What predicting and adapting λ cost, with default settings, N = 1,000 and N' = 40,000."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import adaptlam
from adaptlam.data.io import save
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress

TASKS = {"CartPole-v1": {"length": 1.0}, "Pendulum-v1": {"g": 6.0}}


def datasets(folder, env):
    target, source = Path(folder, f"{env}-target.npz"), Path(folder, f"{env}-source.npz")
    save(collect(env, 1000, Progress()), target)
    save(collect(env, 40_000, Progress(), env_args=TASKS[env], seed=1), source)
    return target, source


def time_predict(target, source):
    """Wall seconds of the whole command."""
    line = [sys.executable, "-m", "adaptlam", "predict", "--target", target, "--source", source]
    line += ["--method", "plain"]
    started = time.perf_counter()
    subprocess.run(line, check=True, capture_output=True)
    return time.perf_counter() - started


def adaptive_ratio(target, source, steps):
    """CPU seconds of adaptive training over those of a fixed λ."""
    seconds, options = (
        [],
        {"algo": "cql", "steps": steps, "method": "plain", "average_last": 0, "history": "none"},
    )
    for lam in ("adaptive", 0.5):
        with tempfile.TemporaryDirectory() as out:
            result = adaptlam.train(target, source, lam=lam, out=out, **options)
        seconds.append(result.total_cost.cpu_seconds)
    return seconds[0] / seconds[1]


def main():
    with tempfile.TemporaryDirectory() as folder:
        pairs = {env: datasets(folder, env) for env in TASKS}
        for env, pair in pairs.items():
            print(f"predict, {env}: {time_predict(*pair):.1f} s", flush=True)
        # Discrete CQL has the cheapest step, and so the highest ratio. The first run warms up.
        adaptive_ratio(*pairs["CartPole-v1"], steps=10)
        for steps in (1000, 5000):
            print(f"adaptive, {steps} steps: {adaptive_ratio(*pairs['CartPole-v1'], steps):.2f}×")


if __name__ == "__main__":
    main()

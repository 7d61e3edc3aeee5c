"""The demo: Pendulum, with a simulator that has gravity wrong."""

from pathlib import Path

from adaptlam.data.io import save
from adaptlam.pipeline import jobs
from adaptlam.pipeline.collecting import collect
from adaptlam.pipeline.inputs import prepare
from adaptlam.progress import Progress
from adaptlam.results import Result

ENV = "Pendulum-v1"
# Short episodes from random starts cover the states better than a few long ones.
RECORDING = {"max_episode_steps": 25}
WRONG_PHYSICS = {"g": 6.0}
SETTINGS = {
    "env": ENV,
    "algo": "cql",
    "steps": 1000,
    "gamma": 0.95,
    "batch_size": 128,
    "learning_rate": 3e-3,
    "cql_samples": 1,
    "episodes": 15,
}


def demo(out: Path, seed: int, progress: Progress) -> Result:
    progress.note(f"Target: 150 random steps of {ENV}. Source: 20,000 with gravity 6, not 10.")
    target = collect(ENV, 150, progress, env_args=RECORDING, seed=2 * seed)
    source = collect(ENV, 20_000, progress, env_args=RECORDING | WRONG_PHYSICS, seed=2 * seed + 1)
    inputs = prepare(target, source, SETTINGS | {"seed": seed})
    result = jobs.tune(inputs, out, progress)
    for name, data in (("target.npz", target), ("source.npz", source)):
        if not (out / name).exists():
            save(data, out / name)
    return result

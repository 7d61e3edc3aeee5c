"""The demos: whole jobs on data that they collect themselves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adaptlam.cli.plant_demo import plant_demo
from adaptlam.data.io import save
from adaptlam.errors import InputError
from adaptlam.jobs.collect import collect
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.tune import tune
from adaptlam.progress import Progress
from adaptlam.runs.results import Result
from adaptlam.runs.storage import local_path


@dataclass(frozen=True)
class Demo:
    story: str
    env: str
    policy: str
    target: tuple[int, dict[str, Any]]
    """How many transitions, from the environment with which arguments."""
    source: tuple[int, dict[str, Any]]
    settings: dict[str, Any]


DEMOS = {
    "pendulum": Demo(
        story="Target: 100 random steps of Pendulum. Source: 20,000 with half the gravity.",
        env="Pendulum-v1",
        policy="random",
        # Five torques train several times faster than a continuous one, and short episodes from
        # random starts cover the states better than a few long ones.
        target=(100, {"action_bins": 5, "max_episode_steps": 20}),
        source=(20_000, {"action_bins": 5, "max_episode_steps": 25, "g": 5.0}),
        settings={
            "env_args": {"action_bins": 5},
            "steps": 1500,
            "gamma": 0.95,
            "batch_size": 128,
            "learning_rate": 3e-3,
            "cql_alpha": 0.05,
            "seeds": 4,
            "episodes": 10,
        },
    ),
    "maze": Demo(
        story="Target: 1,000 expert steps of Maze levels 100-199. Source: 40,000 of levels 50-149.",
        env="procgen:maze",
        policy="expert",
        target=(1000, {"levels": "100-199"}),
        source=(40_000, {"levels": "50-149"}),
        settings={
            "env_args": {"levels": "100-199"},
            "episodes": 100,
            "algo": "iql",
            "encoder": "whitened",
            # `auto` would play every policy both ways, and a stuck greedy one plays the longest.
            "act": "drawn",
            "steps": 2000,
            "gamma": 0.9,
            "batch_size": 64,
            "inverse_temperature": 2,
            "tuner": "grid",
            "seeds": 2,
        },
    ),
}


def demo(task: str, out: Path, seed: int, progress: Progress) -> Result:
    if task == "plant":
        return plant_demo(local_path(out, "A demo"), seed, progress)
    if task not in DEMOS:
        raise InputError(f"There is no demo '{task}'. Choose {', '.join(DEMOS)} or plant.")
    chosen, out = DEMOS[task], local_path(out, "A demo")
    progress.note(chosen.story)
    datasets = {
        name: collect(
            chosen.env, size, progress, env_args=arguments, policy=chosen.policy, seed=2 * seed + i
        )
        for i, (name, (size, arguments)) in enumerate(
            {"target.npz": chosen.target, "source.npz": chosen.source}.items()
        )
    }
    target, source = datasets.values()
    options = chosen.settings | {"env": chosen.env, "seed": seed, "history": "none"}
    result = tune(prepare(target, source, options, out=out), out, progress)
    for name, data in datasets.items():
        if not (out / name).exists():
            save(data, out / name)
    return result

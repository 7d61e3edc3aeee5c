"""Small datasets and helpers that several tests share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import adaptlam
from adaptlam.data.io import save
from adaptlam.data.pair import Pair
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress

TINY = {"algo": "cql", "gamma": 0.99, "steps": 20, "hidden": "16", "batch_size": 16}


def arrays(rows=120, seed=0, discrete=True, shape=(3,), length=10, shift=0.0):
    """Random episodes of one length, which end in turn by termination and by time-out."""
    rng = np.random.default_rng(seed)
    episodes = rows // length
    if len(shape) == 3:
        frames = rng.integers(256, size=(episodes, length + 1, *shape), dtype=np.uint8)
    else:
        frames = (shift + rng.normal(size=(episodes, length + 1, *shape))).astype(np.float32)
    step = np.arange(rows)
    return {
        "observations": frames[:, :-1].reshape(rows, *shape),
        "next_observations": frames[:, 1:].reshape(rows, *shape),
        "actions": rng.integers(3, size=rows)
        if discrete
        else rng.uniform(-1, 1 + shift, (rows, 2)),
        "rewards": shift + rng.normal(size=rows),
        "terminals": step % (2 * length) == length - 1,
        "timeouts": step % (2 * length) == 2 * length - 1,
    }


def pair(**options):
    return Pair(adaptlam.load(arrays(**options)), adaptlam.load(arrays(240, 1, shift=1, **options)))


def one_step(observations, actions, rewards):
    """A bandit problem, whose Q is the mean reward."""
    terminals = np.ones(len(rewards), dtype=bool)
    return adaptlam.load(
        {
            "observations": observations,
            "actions": actions,
            "rewards": rewards,
            "terminals": terminals,
        }
    )


def recorded(env, transitions, seed=0, **env_args):
    return collect(env, transitions, Progress(), env_args=env_args, seed=seed)


def pendulum_files():
    """The two datasets that the docs' examples name, in the working directory."""
    save(recorded("Pendulum-v1", 200), Path("target.npz"))
    save(recorded("Pendulum-v1", 1000, 1, g=6.0), Path("source.npz"))


def users_variables():
    """For a command that starts a Ray of its own, which gets one CPU like the suite's."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "AWS_"))}
    return kept | {"RAY_worker_niceness": "0", "RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}


def command(*arguments):
    return [sys.executable, "-m", "adaptlam", *map(str, arguments)]


def run(*arguments, **options):
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=300, **options
    )

"""The study's datasets: recorded from a trained actor, or published by others.

docs/results.md says where to get the files that the inputs folder holds.
"""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

import adaptlam
from adaptlam.data.io import save
from adaptlam.data.splits import at_most
from adaptlam.data.transitions import Transitions
from adaptlam.envs.record import behaviour_steps, keep, noisy_behaviour
from adaptlam.errors import InputError
from experiments.robots.tasks import EPISODE_STEPS, ROBOTS, Task, factory

ACTOR = "actor"
# Of the actions' half range. It takes the actors from expert to middling returns.
NOISE = 0.2
_LAYERS = ("actor.latent_pi.0", "actor.latent_pi.2", "actor.mu")


@dataclass(frozen=True)
class Datasets:
    inputs: Path
    recorded: Path
    """Where recordings are kept."""
    source_rows: int
    target_rows: int

    def check(self, task: Task) -> None:
        """Refuse a task whose input files are missing."""
        self._source_input(task), self._target_input(task)

    def source(self, task: Task) -> Transitions:
        path = self._source_input(task)
        if task.source != ACTOR:
            return at_most(published(path), self.source_rows, seed=0)
        return self._record(path, task.robot, None, self.source_rows, seed=0)

    def target(self, task: Task, seed: int) -> Transitions:
        """The actor's logs are drawn again for each seed. Published ones cannot be."""
        path = self._target_input(task)
        if task.logs != ACTOR:
            whole = published(path)
            return whole.take(np.arange(min(len(whole), self.target_rows)))
        return self._record(path, task.robot, task.change, self.target_rows, seed + 1)

    def _source_input(self, task: Task) -> Path:
        if task.source == ACTOR:
            return self._actor_file(task.robot)
        return self._first_of(f"{task.robot}_{task.source}-v2.hdf5")

    def _target_input(self, task: Task) -> Path:
        if task.logs == ACTOR:
            return self._actor_file(task.robot)
        change = "gravity_0.5" if task.change == "gravity" else task.change
        return self._first_of(f"{task.robot}_{change}_{task.logs}.hdf5")

    def _actor_file(self, robot: str) -> Path:
        return self._first_of(f"{ROBOTS[robot].env.replace('v5', 'v3')}.zip", f"tqc_{robot}.npz")

    def _first_of(self, *names: str) -> Path:
        for name in names:
            if (self.inputs / name).is_file():
                return self.inputs / name
        raise InputError(f"{self.inputs} has no {names[0]}. docs/results.md says where to get it.")

    def _record(
        self, actor: Path, robot: str, change: str | None, rows: int, seed: int
    ) -> Transitions:
        path = self.recorded / f"{robot}-{change or 'stock'}-{rows}-seed-{seed}.npz"
        self.recorded.mkdir(parents=True, exist_ok=True)
        # Cases run side by side, and share their source.
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                env = factory(robot, change)
                behaviour = noisy_behaviour(read_actor(actor), env.adapter, NOISE)
                save(keep(env, behaviour_steps(env, behaviour, seed), rows), path)
        return adaptlam.load(path)


def published(path: Path) -> Transitions:
    """Some files run on across time limits, with a false step from one episode to the next."""
    data = adaptlam.load(path)
    first = np.flatnonzero(data.starts_episode)[data.episode_ids]
    at_limit = (np.arange(len(data)) - first) % EPISODE_STEPS == EPISODE_STEPS - 1
    false = at_limit & ~data.terminated & ~data.truncated
    return data.take(np.flatnonzero(~false)) if false.any() else data


def read_actor(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """A TQC agent of Stable-Baselines3, or its actor's arrays w0, b0 to w2, b2."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            state = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        layers = [(state[f"{n}.weight"].numpy(), state[f"{n}.bias"].numpy()) for n in _LAYERS]
    else:
        with np.load(path) as arrays:
            layers = [(arrays[f"w{k}"], arrays[f"b{k}"]) for k in range(3)]

    def act(x: np.ndarray) -> np.ndarray:
        for weight, bias in layers[:-1]:
            x = np.maximum(weight @ x + bias, 0)
        return np.tanh(layers[-1][0] @ x + layers[-1][1])

    return act


def logged_return(data: Transitions) -> float:
    """The mean over whole episodes, where there are any: recording stops part-way through one."""
    ids, returns = data.episode_ids, data.returns()
    whole = (np.bincount(ids) >= EPISODE_STEPS - 1) | (np.bincount(ids, data.terminated) > 0)
    return float(returns[whole].mean() if whole.any() else returns.mean())

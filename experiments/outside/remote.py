"""A plant in target-gym's process: its logs, its simulator's rows, and true returns."""

import os
import pickle
import subprocess
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from adaptlam.data.formula import steps_of
from experiments.outside.plants import PLANTS

LOG_ROWS, SOURCE_ROWS, EPISODES, SCORING_SEED = 2000, 30_000, 20, 9000
# As shares of an action's range, which is from -1 to 1 on every plant.
SOURCE_NOISE, SLOW = (0.005, 0.25), 0.9


@lru_cache(maxsize=1)
def _server(name):
    script = Path(__file__).with_name("server.py")
    single = {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"}
    command = [os.environ["TARGET_GYM_PYTHON"], "-P", script, name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | single, **pipes)


class Remote:
    def __init__(self, name, factors=None):
        """With `factors` on its parameters, it is a wrong simulator."""
        self.name, self._factors = name, factors or {}

    def ask(self, method, *arguments):
        server = _server(self.name)
        pickle.dump((self._factors, method, arguments), server.stdin)
        server.stdin.flush()
        return pickle.load(server.stdout)

    def pid(self, seen):
        return self.ask("pid")

    def play(self, act, episodes, seed):
        """Observations, actions, rewards, next observations, trips and a mask: `[E, H, ...]`."""
        (seen, horizon), running, steps = (
            self.ask("reset", episodes, seed),
            np.ones(episodes, bool),
            [],
        )
        for _ in range(horizon):
            actions = np.clip(act(seen), -1, 1).astype(np.float32)
            after, rewards, ended = self.ask("step", actions)
            steps.append((seen, actions, rewards, after, ended, running))
            running = running & ~ended
            seen = np.where(running[:, None], after, seen)
        return [np.stack(part, axis=1) for part in zip(*steps, strict=True)]

    def score(self, act, formula=None):
        """The mean return, that by any `formula` of the steps, and an actuator's mean move."""
        seen, actions, rewards, after, _, running = self.play(act, EPISODES, SCORING_SEED)
        found = {"return": float(rewards[running].sum()) / EPISODES}
        if formula:
            parts = (part[running] for part in (seen, actions, after, seen, actions))
            found["by formula"] = float(formula(steps_of(*parts)).sum()) / EPISODES
        return found | {"move": float(np.abs(np.diff(actions, axis=1))[running[:, 1:]].mean())}

    @property
    def horizon(self):
        return self.ask("reset", 1, 0)[1]

    def log(self, path, noise, seed):
        """Whole episodes of the PID, with white noise of this share of the range."""
        rng, horizon = np.random.default_rng([seed, 0]), self.horizon

        def act(seen):
            wanted = self.pid(seen)
            return wanted + 2 * noise * rng.standard_normal(wanted.shape)

        self._write(path, self.play(act, max(round(LOG_ROWS / horizon), 2), 2 * seed))

    def source(self, path, seed):
        """The PID, with slow noise of another size in each episode."""
        rng, horizon = np.random.default_rng([seed, 1]), self.horizon
        count, noise = -(-SOURCE_ROWS // horizon), 0
        sizes = 2 * np.exp(rng.uniform(*np.log(SOURCE_NOISE), (count, 1)))

        def act(seen):
            nonlocal noise
            wanted = self.pid(seen)
            noise = SLOW * noise + np.sqrt(1 - SLOW**2) * rng.standard_normal(wanted.shape)
            return wanted + sizes * noise

        self._write(path, self.play(act, count, 2 * seed + 1))

    def _write(self, path, played):
        seen, actions, rewards, after, ended, running = played
        plant, episode = PLANTS[self.name], np.nonzero(running)[0]
        names = plant.observations.split(",")
        header = [*names, *plant.actions.split(","), *(f"next_{name}" for name in names)]
        table = pd.DataFrame(
            np.concatenate([seen, actions, after], axis=2)[running], columns=header
        )
        extra = {"episode": episode, "reward": rewards[running], "terminated": ended[running]}
        path.parent.mkdir(parents=True, exist_ok=True)
        table.assign(**extra).to_parquet(partial := path.with_suffix(".part"))
        partial.rename(path)

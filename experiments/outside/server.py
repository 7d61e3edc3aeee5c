"""Runs one of target-gym's plants for `remote.py`. Only the package's own Python can run this."""

import json
import pickle
import sys
import time
import warnings
from importlib import resources

warnings.simplefilter("ignore")
requests, answers, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr

import jax  # noqa: E402
import numpy as np  # noqa: E402
from target_gym.registry import REGISTRY  # noqa: E402
from target_gym.runners.runners import baseline_policy  # noqa: E402

spec = REGISTRY[sys.argv[1]]
env, true = spec.make_env(), spec.make_test_params()


def scaled(factors):
    return true.replace(**{name: getattr(true, name) * x for name, x in factors.items()})


class Batch:
    """Episodes side by side. With one seed they meet the same starts and noise."""

    def __init__(self, factors):
        params = scaled(factors)
        self._reset = jax.jit(jax.vmap(lambda key: env.reset_env(key, params)))

        def step(key, t, state, action):
            return env.step_env(jax.random.fold_in(key, t), state, action, params)[:4]

        self._step = jax.jit(jax.vmap(step, (0, None, 0, 0)))

    def reset(self, count, seed):
        self._keys, self._t = jax.random.split(jax.random.PRNGKey(seed), count), 0
        seen, self._state = self._reset(self._keys)
        self._pids, self._mpc, self._seen = None, None, np.array(seen)
        return self._seen, int(true.max_steps_in_episode)

    def step(self, actions):
        self._t += 1
        seen, self._state, rewards, ended = self._step(self._keys, self._t, self._state, actions)
        self._seen = np.array(seen)
        return self._seen, np.array(rewards), np.array(ended)

    def recorded(self):
        """The package's own mean returns of its PID and its MPC."""
        text = (resources.files("target_gym") / "data/baseline_returns.json").read_text()
        return [float(np.mean(json.loads(text)[spec.name][f"{k}_returns"])) for k in ("pid", "mpc")]

    def pid(self):
        self._pids = self._pids or [baseline_policy(spec, "pid") for _ in self._seen]
        return np.array([pid(seen) for pid, seen in zip(self._pids, self._seen, strict=True)])

    def mpc(self, factors):
        """Of the first episode, by a planner with these parameters, and its seconds."""
        self._mpc = self._mpc or baseline_policy(spec, "mpc", scaled(factors))
        state, started = jax.tree.map(lambda x: x[0], self._state), time.perf_counter()
        return np.array(self._mpc(self._seen[0], state))[None], time.perf_counter() - started


batches = {}
while requests.peek():
    factors, method, arguments = pickle.load(requests)
    if (key := str(factors)) not in batches:
        batches[key] = Batch(factors)
    pickle.dump(getattr(batches[key], method)(*arguments), answers)
    answers.flush()

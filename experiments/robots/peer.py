"""Our IQL against d3rlpy's on the stock Hopper, with equal data, settings, steps and episodes.

Each policy is written as it ends, so the command can be repeated to go on. It needs d3rlpy.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import d3rlpy
import numpy as np
import torch
from scipy.stats import ttest_ind

from adaptlam import files
from adaptlam.data.pair import Pair
from adaptlam.scoring.rollouts import Purpose, episode_seeds
from adaptlam.settings.spec import Spec, make_spec
from adaptlam.training.allocator import keep_freed_memory
from adaptlam.training.pack import Member, Pack
from experiments import peer
from experiments.robots.datasets import Datasets, logged_return
from experiments.robots.plan import read_plan
from experiments.robots.tasks import TUNING_ROBOT, Task, factory

RESULTS = Path(__file__).parents[1] / "results" / "robots_peer.json"
EPISODES = 10
Act = Callable[[np.ndarray], np.ndarray]


def ours(pair: Pair, spec: Spec, seed: int) -> Act:
    pack = Pack(pair, [Member(0.5, seed)], spec)
    pack.train(spec.steps)
    return pack.actors().policy(0, 0.5, seed).act


def theirs(pair: Pair, spec: Spec, seed: int) -> Act:
    algorithm, mixed = peer.learner(pair, [peer.buffer(pair.source)] * 2, spec, 0.5, seed)
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    algorithm.fit(mixed, spec.steps, n_steps_per_epoch=spec.steps, **quiet)
    return algorithm.predict


def mean_return(act: Act, seed: int) -> float:
    total = 0.0
    with factory(TUNING_ROBOT, None)() as env:
        for start in episode_seeds(seed, Purpose.SCORE, EPISODES):
            seen, ended = env.reset(seed=int(start))[0], False
            while not ended:
                seen, reward, *flags, _ = env.step(act(seen[None].astype(np.float32))[0])
                total, ended = total + float(reward), any(flags)
    return total / EPISODES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=Path, required=True, help="The folder with the actor.")
    parser.add_argument("--data", type=Path, default=Path("runs/robots-data"))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--out", type=Path, default=RESULTS)
    given = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    data = Datasets(given.inputs, given.data, given.rows, 0).source(Task(TUNING_ROBOT, "", ""))
    # d3rlpy keeps the last weights.
    own = {"steps": given.steps, "average_last": 0}
    spec = make_spec(read_plan(Path(__file__).with_name("cpu.yaml")).settings | own)
    about = {"rows": given.rows, "steps": given.steps}
    fresh = about | {"logged": round(logged_return(data)), "adaptlam": [], "d3rlpy": []}
    results = json.loads(given.out.read_text()) if given.out.exists() else fresh
    if not about.items() <= results.items():
        parser.error(f"{given.out} is for other rows or steps. Choose another --out.")
    sample = data.take(np.arange(0, len(data), 20))
    for seed in range(given.seeds):
        for name, train in (("adaptlam", ours), ("d3rlpy", theirs)):
            if len(results[name]) > seed:
                continue
            started = time.process_time()
            # Both halves of a batch come from the one dataset.
            act = train(Pair(data, data), spec, seed)
            seconds = time.process_time() - started
            error = float(np.sqrt(np.square(act(sample.observations) - sample.actions).mean()))
            found = {"return": round(mean_return(act, seed)), "action_error": round(error, 4)}
            results[name].append(found | {"cpu_seconds": round(seconds)})
            files.write(given.out, json.dumps(results, indent=1) + "\n")
            print(name, seed, results[name][-1], flush=True)
    if given.seeds > 1:
        both = ([run["return"] for run in results[name]] for name in ("adaptlam", "d3rlpy"))
        low, high = ttest_ind(*both, equal_var=False).confidence_interval()
        print(f"Our return less d3rlpy's: {(low + high) / 2:.0f}, 95% from {low:.0f} to {high:.0f}")


if __name__ == "__main__":
    main()

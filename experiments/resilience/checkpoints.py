"""What checkpoints cost, and the most work that a kill could lose.

    python -m experiments.resilience.checkpoints [CASE]...

Each checkpoint is timed where it holds training up: from the decision to keep one until the next
step can begin. On Ray that includes the way to the driver and back. The work at risk is the longest
time between two writes that a resumed job would build on.
"""

import json
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import adaptlam
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress
from adaptlam.runs.storage.directory import Directory
from adaptlam.training.allocator import keep_freed_memory
from tuners import checkpoints
from tuners.nodes import environ

RESULTS = Path(__file__).parent.parent / "results" / "checkpoints.json"
PLAIN = {"method": "plain", "average_last": 0}
SWEEP = PLAIN | {"algo": "iql", "lam": "0,0.2,0.4,0.5,0.6,0.8,1", "seeds": 3}
SEARCH = PLAIN | {"algo": "iql", "seeds": 1, "env": "Pendulum-v1", "episodes": 5}
CASES = {
    "default": (adaptlam.train, {}),
    "sweep": (adaptlam.train, SWEEP | {"steps": 1000}),
    "wide": (adaptlam.train, PLAIN | {"algo": "iql", "lam": 0.5, "hidden": "256,256"}),
    "population": (
        adaptlam.tune,
        SEARCH | {"tuner": "pbt", "steps": 1000, "generations": 2, "compare_seeds": 2},
    ),
}


def timed_pacer(log):
    """A local class, so that it travels to Ray's workers by value."""

    class Timed(checkpoints.Pacer):
        def end(self):
            began = self._began
            super().end()
            if began is not None:
                with log.open("a") as file:
                    print(self._cost, file=file)

    return Timed


def measure(job, options, data, folder):
    log, writes, write = folder / "costs", [], Directory.write

    def noted(directory, name, content):
        write(directory, name, content)
        if not name.startswith(("tensorboard", "policies")):
            writes.append((time.monotonic(), name, len(content)))

    pacer = timed_pacer(log)
    with (
        patch.object(Directory, "write", noted),
        patch("tuners.runner.Pacer", pacer),
        patch("tuners.search.Pacer", pacer),
        patch("adaptlam.jobs.predict.Pacer", pacer),
        # With one worker, a checkpoint's time is the job's time.
        environ({"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}),
    ):
        started = time.monotonic()
        job(*data, out=folder / "run", history="none", **options)
        seconds = time.monotonic() - started
    costs = list(map(float, log.read_text().split()))
    gaps = [(b[0] - a[0], a[1], b[1]) for a, b in pairwise(writes)]
    training = [gap for gap, *ends in gaps if all(n.startswith("checkpoints") for n in ends)]
    longest, _, before = max(gaps)
    return {
        "seconds": round(seconds, 1),
        "checkpoints": len(costs),
        "megabytes": round(max(n for _, name, n in writes if name.endswith(".zip")) / 1e6, 1),
        "share of the time": round(sum(costs) / seconds, 4),
        "longest gap between checkpoints": round(max(training), 1),
        "longest gap": round(longest, 1),
        "longest gap ends with": before,
    }


def main():
    keep_freed_memory()
    target = collect("Pendulum-v1", 1000, Progress())
    source = collect("Pendulum-v1", 20_000, Progress(), env_args={"g": 6.0}, seed=1)
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            found = measure(*CASES[name], (target, source), Path(folder))
        print(name, found, flush=True)
        stored = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        RESULTS.write_text(json.dumps(stored | {name: found}, indent=1) + "\n")


if __name__ == "__main__":
    main()

"""What it takes each method to prepare a source of a million rows, and to start training on it.

Each runs in a process of its own, on one thread. The rows are random, of HalfCheetah's widths.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import adaptlam
from adaptlam import files
from adaptlam.jobs.inputs import prepare
from adaptlam.methods import METHODS
from adaptlam.methods.sources import prepare_sources
from adaptlam.settings.candidate import Candidate
from adaptlam.training.allocator import keep_freed_memory
from adaptlam.training.pack import Member, Pack

RESULTS = Path(__file__).parents[1] / "results" / "robots_scale.json"
OBSERVATIONS, ACTIONS, LENGTH, TARGET_ROWS = 17, 6, 1000, 5000
MAX_SECONDS, MAX_GB = 300, 3


def write_logs(path: Path, rows: int, gain: float) -> None:
    """A stable nonlinear plant under random actions. Every other episode ends in a termination."""
    plant, rng = np.random.default_rng(0), np.random.default_rng(rows)
    mixing = plant.normal(0, 0.25, (OBSERVATIONS + ACTIONS, OBSERVATIONS))
    actions = rng.uniform(-1, 1, (rows // LENGTH, LENGTH, ACTIONS)).astype(np.float32)
    states = np.zeros((rows // LENGTH, LENGTH + 1, OBSERVATIONS), np.float32)
    for t in range(LENGTH):
        push = np.tanh(np.hstack([states[:, t], gain * actions[:, t]]) @ mixing)
        states[:, t + 1] = 0.7 * states[:, t] + 0.3 * push
    step = np.arange(rows) % (2 * LENGTH)
    np.savez(
        path,
        observations=states[:, :-1].reshape(rows, -1),
        next_observations=states[:, 1:].reshape(rows, -1),
        actions=actions.reshape(rows, -1),
        rewards=states[:, 1:, 0].ravel(),
        terminals=step == LENGTH - 1,
        timeouts=step == 2 * LENGTH - 1,
    )


def measure(method: str, folder: Path) -> dict[str, float]:
    # As the command line does.
    keep_freed_memory()
    options = {"preset": "locomotion", "method": method, "lam": 0.5}
    inputs = prepare(*(adaptlam.load(folder / f"{n}.npz") for n in ("target", "source")), options)
    started = time.process_time()
    data = prepare_sources(inputs.pair, inputs.sources, [method], inputs.models())
    seconds = time.process_time() - started
    member = Member(0.5, 0, source=data.source_for(Candidate(0.5, method)))
    Pack(data.pair, [member], inputs.spec).train(10)
    # In kilobytes, on Linux.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {
        "rows": len(inputs.pair.source),
        "cpu_seconds": round(seconds),
        "peak_gb": round(peak, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--rows", type=int, default=1_000_000, help="A multiple of 1,000.")
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print(json.dumps(measure(given.methods[0], given.measure)))
        return
    results = json.loads(given.out.read_text()) if given.out.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        write_logs(Path(folder, "target.npz"), TARGET_ROWS, gain=0.5)
        write_logs(Path(folder, "source.npz"), given.rows, gain=1)
        for method in given.methods:
            command = [sys.executable, "-m", __spec__.name, method, "--measure", folder]
            printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
            results[method] = json.loads(printed)
            files.write(given.out, json.dumps(results, indent=1) + "\n")
            print(method, results[method], flush=True)
    if any(r["cpu_seconds"] > MAX_SECONDS or r["peak_gb"] > MAX_GB for r in results.values()):
        sys.exit(f"A method took over {MAX_SECONDS} s or {MAX_GB} GB.")


if __name__ == "__main__":
    main()

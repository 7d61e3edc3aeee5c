"""What memory costs a job on a long log: its peak size, and how its time grows with the rows."""

import json
import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from experiments.outside.runs import command

RESULTS = Path(__file__).parent / "results/memory.json"
SOURCE_ROWS = 30_000
CASES = (1_000_000, 0), (1_000_000, 16), (500_000, 16), (250_000, 16)


def write(path, rows, gain):
    """One run of a tank with dead time, beside three disturbances."""
    rng = np.random.default_rng(rows)
    valve, *others = lfilter([0.3], [1, -0.95], rng.normal(size=(4, rows + 1)))
    level = lfilter([0, 0, 0, 0.1], [1, -0.9], gain * valve + others[0])
    seen, nothing = np.column_stack([level, *others]).astype(np.float32), np.zeros(rows)
    np.savez(
        path,
        observations=seen[:-1],
        next_observations=seen[1:],
        actions=valve[:-1],
        terminals=nothing,
    )
    return path


def main():
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        source = write(Path(folder, "source.npz"), SOURCE_ROWS, 1.3)
        for rows, memory in CASES:
            data = "--target", write(Path(folder, "log.npz"), rows, 1), "--source", source
            job = "--reward=-next.obs[0]**2", "--algo=iql", "--steps=1000", "--history=none"
            out = Path(folder, f"{rows}-{memory}")
            seconds, megabytes = command("train", *data, *job, "--memory", memory, "--out", out)
            found[f"{rows} rows, memory {memory}"] = {"seconds": seconds, "megabytes": megabytes}
    RESULTS.write_text(text := json.dumps(found, indent=1) + "\n")
    print(text)


if __name__ == "__main__":
    main()

"""The time and memory that loading a CSV file takes, against pyarrow parsing the same file.

python -m experiments.tables [ROWS ...]

Both sides run in turns in one process, and are timed in CPU seconds, with pyarrow on one thread.
Memory is the peak of a fresh process that loads the file, less its peak after a tiny one.
"""

import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import adaptlam

ROUNDS, EPISODE_STEPS, OBSERVATIONS, ACTIONS = 5, 200, 17, 3


def write(path: Path, rows: int) -> Path:
    """A log of 25 columns with ids, steps and time-outs, so that no stage of loading is idle."""
    rng, row = np.random.default_rng(0), np.arange(rows)
    last, fell = row % EPISODE_STEPS == EPISODE_STEPS - 1, row // EPISODE_STEPS % 2 == 0
    table = {"episode": row // EPISODE_STEPS, "step": row % EPISODE_STEPS}
    for name, count in (("obs", OBSERVATIONS), ("action", ACTIONS)):
        table |= {f"{name}_{i}": rng.normal(size=rows).round(6) for i in range(count)}
    table["reward"] = rng.normal(size=rows).round(6)
    table |= {"terminated": 1 * (last & fell), "truncated": 1 * (last & ~fell)}
    csv.write_csv(pa.table(table), path)
    return path


def seconds(read, path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def parse(path: Path) -> pa.Table:
    return csv.read_csv(path, csv.ReadOptions(use_threads=False))


def added_peak(tiny: Path, path: Path) -> int:
    """In bytes."""
    peaks = []
    for own in (tiny, path):
        adaptlam.load(own)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
    return peaks[1] - peaks[0]


def main() -> None:
    print("| Rows | File | pyarrow | adaptlam | Ratio (range) | Peak memory |\n" + "|---" * 6 + "|")
    # A child starts with its parent's peak, so the server is started before anything is loaded.
    fresh = ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        tiny = write(Path(folder, "tiny.csv"), 2 * EPISODE_STEPS)
        fresh.submit(added_peak, tiny, tiny).result()
        adaptlam.load(tiny)
        for rows in map(int, sys.argv[1:] or (200_000, 2_000_000)):
            path = write(Path(folder, "log.csv"), rows)
            turns = [(seconds(parse, path), seconds(adaptlam.load, path)) for _ in range(ROUNDS)]
            theirs, ours = map(statistics.median, zip(*turns, strict=True))
            ratios = [own / other for other, own in turns]
            memory = fresh.submit(added_peak, tiny, path).result()
            print(
                f"| {rows:,} | {path.stat().st_size / 1e6:.0f} MB | {theirs:.2f} s | {ours:.2f} s "
                f"| {statistics.median(ratios):.1f} ({min(ratios):.1f}–{max(ratios):.1f}) "
                f"| {memory / 1e6:,.0f} MB |"
            )


if __name__ == "__main__":
    main()

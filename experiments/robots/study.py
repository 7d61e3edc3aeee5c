"""Run a study of robots, or go on with one that was stopped. It writes each case as it ends.

python -m experiments.robots.study experiments/robots/cpu.yaml --inputs robots --out runs/robots
"""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from adaptlam import files
from adaptlam.errors import InputError
from adaptlam.networks.torch_state import threads
from adaptlam.runs.rundir import RunDir
from adaptlam.training.allocator import keep_freed_memory
from experiments.robots.case import Case, run_case
from experiments.robots.datasets import Datasets
from experiments.robots.plan import Plan, Protocol, read_plan
from experiments.robots.table import tables
from experiments.robots.tasks import ROBOTS, Task

PROTOCOL, TABLES = "protocol.json", "tables.md"


def run(plan: Plan, inputs: Path, out: Path, workers: int) -> list[str]:
    """Returns the failures. A case that fails stops no other."""
    records, failures = RunDir(out), []
    data = Datasets(inputs, out / "data", plan.source_rows, plan.target_rows)
    for task in plan.tasks:
        data.check(task)
    if (stored := records.read(PROTOCOL, Protocol)) is None:
        records.check_unused()
    elif stored != plan.protocol:
        raise InputError(f"{out} holds a study with other settings or sizes. Choose another --out.")

    def write_tables() -> None:
        cases = [case for pair in plan.cases if (case := records.read(_record(*pair), Case))]
        files.write(out / TABLES, tables(cases, plan.tasks))

    with records.folder.locked():
        records.write(PROTOCOL, plan.protocol)
        left = [case for case in plan.cases if not records.has(_record(*case))]
        print(f"{len(left)} of {len(plan.cases)} cases to do.", flush=True)
        write_tables()
        for line, failed in _outcomes([(plan.protocol, data, *c, out) for c in left], workers):
            print(line, flush=True)
            failures += [line] * failed
            write_tables()
    return failures


def _outcomes(jobs: list[tuple], workers: int) -> Iterator[tuple[str, bool]]:
    if workers == 1:
        yield from (_attempt(*job) for job in jobs)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), keep_freed_memory)
    try:
        yield from (done.result() for done in as_completed(pool.submit(_attempt, *j) for j in jobs))
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(
    protocol: Protocol, data: Datasets, task: Task, seed: int, out: Path
) -> tuple[str, bool]:
    """A line to print, and whether the case failed."""
    name = f"{task.name} seed {seed}"
    try:
        with threads(1):
            case = run_case(protocol, data, task, seed, out / "runs" / f"{task.name}-{seed}")
    except Exception as error:
        return f"{name} failed: {type(error).__name__}: {error}", True
    RunDir(out).write(_record(task, seed), case)
    return f"{name}: done", False


def _record(task: Task, seed: int) -> str:
    return f"cases/{task.name}-{seed}.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("--inputs", type=Path, required=True, help="Actors and published logs.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--robots", nargs="+", choices=ROBOTS, help="Only these.")
    parser.add_argument("--workers", type=int, default=2, help="Cases at once, each on one core.")
    parser.add_argument("--smoke", action="store_true", help="With almost no data or training.")
    given = parser.parse_args()
    # NumPy's threads, in the workers that are started from here.
    os.environ["OMP_NUM_THREADS"] = "1"
    keep_freed_memory()
    try:
        plan = read_plan(given.plan)
        plan = plan.model_copy(update={"robots": given.robots or plan.robots})
        plan = plan.miniature() if given.smoke else plan
        failures = run(plan, given.inputs, given.out, max(given.workers, 1))
    except InputError as error:
        sys.exit(str(error))
    print(f"The tables are in {given.out / TABLES}.")
    if failures:
        sys.exit(f"{len(failures)} cases failed. Mend that and repeat the command.")


if __name__ == "__main__":
    main()

"""How true a corrected Hopper source is, found by playing its rows again in the target's simulator.

An error is the root mean square miss of the next observation, over the spread of a step's change.
"""

import argparse
from pathlib import Path

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from adaptlam.methods.base import Plain
from adaptlam.methods.corrected import Corrected
from adaptlam.runs.storage import open_folder
from experiments.benchmark.store import publish
from experiments.robots.actions import CorrectedActions
from experiments.robots.datasets import Datasets
from experiments.robots.plan import read_plan
from experiments.robots.tasks import TUNING_ROBOT, Task, factory

TASKS = ("gravity-actor", "gravity-medium", "kinematic-actor", "kinematic-medium")
WAYS = {"as given": Plain, "corrected": Corrected, "actions corrected": CorrectedActions}
ROWS = 1500
# Observations are clipped at this speed, and then do not tell the state.
FASTEST = 10


def replayed(
    data: Transitions, rows: np.ndarray, change: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the target: each row's next observation, whether it falls, and whether it touches."""
    found = []
    with factory(TUNING_ROBOT, change)() as wrapped:
        env = wrapped.unwrapped
        for seen, action in zip(
            data.frames[data.frame_index[rows]], data.actions[rows], strict=True
        ):
            # The observation leaves out how far the robot has come, which changes nothing.
            env.set_state(*np.split(np.append(0.0, seen), [env.model.nq]))
            touched = env.data.ncon > 0
            after, _, falls, _, _ = env.step(action)
            found.append((after, falls, touched or env.data.ncon > 0))
    return tuple(map(np.array, zip(*found, strict=True)))


def errors(data: Transitions, source: Transitions, change: str) -> dict[str, float]:
    known = np.abs(source.observations).max(axis=1) < FASTEST
    rows = np.random.default_rng(0).choice(np.flatnonzero(known), ROWS, replace=False)
    after, _, touches = replayed(data, rows, change)
    scale = (source.next_observations - source.observations).std(axis=0)
    squares = np.square((data.next_observations[rows] - after) / scale).mean(axis=1)
    # Falls are too rare for a sample.
    flagged = np.flatnonzero(known & data.terminated)[:ROWS]
    return {
        "in the air": round(float(np.sqrt(squares[~touches].mean())), 3),
        "in contact": round(float(np.sqrt(squares[touches].mean())), 3),
        "falls": int(data.terminated.sum()),
        "true falls": round(float(replayed(data, flagged, change)[1].mean()), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=Path, required=True, help="Actors and published logs.")
    parser.add_argument("--data", type=Path, default=Path("runs/robots-data"))
    given = parser.parse_args()
    plan = read_plan(Path(__file__).with_name("cpu.yaml"))
    data, tables = Datasets(given.inputs, given.data, plan.source_rows, plan.target_rows), {}
    for name in TASKS:
        task = Task(TUNING_ROBOT, *name.split("-"))
        target, source = data.target(task, 0), data.source(task)
        models = Models(
            Plant(Pair(target, source).layout), folder=open_folder(given.data / "models")
        )
        tables[name] = {
            way: errors(method(models).prepare(target, source), source, task.change)
            for way, method in WAYS.items()
        }
    publish("robots_correction", tables)


if __name__ == "__main__":
    main()

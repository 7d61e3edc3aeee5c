"""Short trials on Hopper, the one robot that is tuned on: the actor's weight, and correcting.

Each task has one target dataset. A row is written as it ends, so the command can be repeated.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import torch

from adaptlam import files
from adaptlam.jobs.inputs import prepare
from adaptlam.methods.sources import prepare_sources
from adaptlam.runs.storage import open_folder
from adaptlam.scoring.rollouts import Rollouts
from adaptlam.settings.candidate import Candidate
from adaptlam.training.allocator import keep_freed_memory
from adaptlam.training.pack import Member, Pack
from experiments.candidates import predicted
from experiments.robots.datasets import Datasets, logged_return
from experiments.robots.plan import read_plan
from experiments.robots.tasks import TUNING_ROBOT, Task, factory

RESULTS = Path(__file__).parents[1] / "results" / "robots_tuning.json"
TASKS = ("gravity-medium", "kinematic-medium", "gravity-actor")
SHORTER = {"steps": 4000, "episodes": 4, "seeds": 3, "history": "none", "average_last": 0.3}
# As without the preset, to see what that would recommend.
USUAL = {"method": "auto", "actor_lam": None}
# From the recommended method and λ.
ROWS = {
    "target": lambda c: Candidate(0),
    "half": lambda c: Candidate(0.5),
    "half-actor-0": lambda c: Candidate(0.5, actor_lam=0),
    "advised": lambda c: c,
    "advised-actor-0": lambda c: replace(c, actor_lam=0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=Path, required=True, help="Actors and published logs.")
    parser.add_argument("--data", type=Path, default=Path("runs/robots-data"))
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--rows", nargs="+", default=list(ROWS), choices=ROWS)
    parser.add_argument("--out", type=Path, default=RESULTS)
    given = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    plan = read_plan(Path(__file__).with_name("cpu.yaml"))
    data = Datasets(given.inputs, given.data, plan.source_rows, plan.target_rows)
    results = json.loads(given.out.read_text()) if given.out.exists() else {}
    for name in given.tasks:
        task = Task(TUNING_ROBOT, *name.split("-"))
        inputs = prepare(data.target(task, 0), data.source(task), plan.settings | SHORTER | USUAL)
        spec, models = inputs.spec, inputs.models(open_folder(given.data / "models"))
        if name not in results:
            found = predicted(inputs, models)
            results[name] = {
                "logged": round(logged_return(inputs.pair.target)),
                "overlap": round(found.overlap, 3),
                "method": found.recommended.method,
                "lambda": round(found.recommended.lam, 2),
            }
        own = results[name]
        for row in (row for row in given.rows if row not in own):
            chosen = ROWS[row](Candidate(own["lambda"], own["method"]))
            prepared = prepare_sources(inputs.pair, inputs.sources, [chosen.method], models)
            shared = {"source": prepared.source_for(chosen), "actor_lam": chosen.actor_lam}
            members = [Member(chosen.lam, seed, **shared) for seed in spec.training_seeds]
            pack = Pack(inputs.pair, members, spec)
            pack.train(spec.steps)
            scorer = Rollouts(factory(task.robot, task.change), spec.episodes)
            scores = scorer.score(pack.actors(), members, [False] * len(members))
            own[row] = [round(score.value) for score in scores]
            lines = (f" {json.dumps(key)}: {json.dumps(line)}" for key, line in results.items())
            files.write(given.out, "{\n" + ",\n".join(lines) + "\n}\n")
            print(name, own, flush=True)


if __name__ == "__main__":
    main()

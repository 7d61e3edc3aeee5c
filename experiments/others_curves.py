"""Return against λ on others' tasks, and what the calibration gains by learning from them.

    python -m experiments.others_curves plants   # the model learner; needs TARGET_GYM_PYTHON
    python -m experiments.others_curves robots --inputs robots   # IQL

It does only the cases that are not stored, and then prints the regrets of all that are.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import adaptlam
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.predict import predict
from adaptlam.prediction.history.calibration import Calibrator, prior
from adaptlam.prediction.history.entries import Entry
from adaptlam.prediction.history.past_jobs import features_of
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.training.policies.policy import actors_of
from experiments.outside.plants import DESIGN, PLANTS
from experiments.outside.remote import Remote
from experiments.outside.runs import datasets, read, store
from experiments.robots.datasets import Datasets
from experiments.robots.plan import read_plan
from experiments.robots.tasks import ROBOTS, Task, factory

LAMBDAS = (0, 0.25, 0.5, 0.75, 1)
# Each curve has one seed, so its noise is assumed.
NOISE = 0.01


def measure(data, settings, earned):
    """What is known before training, and what each λ's policy then earns."""
    settings = settings | {"history": "none"}
    inputs = prepare(*data, settings)
    found = predict(inputs, Progress())
    with tempfile.TemporaryDirectory() as out:
        rows = adaptlam.train(*data, out=out, lam=LAMBDAS, **settings).comparison
        files = [Path(out, rundir.policy_file(row.policy_name, 0)) for row in rows]
        returns = [earned(adaptlam.load_policy(file)) for file in files]
    features = features_of(inputs.pair, inputs.spec, found).model_dump()
    return {"features": features, "returns": returns}


def plant_case(given, name, suite, draw):
    plant, rng = Remote(name), np.random.default_rng(0)
    settings = PLANTS[name].description | {"horizon": plant.horizon, "algo": "model"}
    found = measure(
        datasets(given.data, suite, name, draw), settings, lambda act: plant.score(act)["return"]
    )
    random = plant.score(lambda seen: rng.uniform(-1, 1, plant.pid(seen).shape))
    return found | {"random": random["return"]}


def robot_case(given, name, change, logs):
    plan, task = read_plan(Path(__file__).parent / "robots/cpu.yaml"), Task(name, change, logs)
    data = Datasets(given.inputs, given.data, plan.source_rows, plan.target_rows)
    env = factory(name, change)
    starts = episode_seeds(0, Purpose.SCORE, plan.settings["episodes"])[None]
    found = measure(
        (data.target(task, 0), data.source(task)),
        plan.settings | {"method": "plain"},
        lambda policy: float(rollouts(actors_of(policy), env, starts).mean()),
    )
    return found | {"random": ROBOTS[name].random}


CASES = {
    "plants": [
        *((name, "report", 100) for name in PLANTS),
        *((name, "design", 0) for name in DESIGN),
    ],
    "robots": [(name, change, "medium") for name in ROBOTS for change in ("gravity", "kinematic")],
}


def entry_of(key, case):
    """On a scale from random actions to the best λ."""
    returns = np.array(case["returns"]) - case["random"]
    curve = zip(LAMBDAS, (returns / np.abs(returns).max()).tolist(), strict=True)
    family = key.split()[0]
    return Entry(id=key, name=family, features=case["features"], curve=curve, noise=NOISE, span=1)


def show(kind):
    found = [entry_of(*pair) for pair in read("curves", kind).items()]
    regrets = []
    for entry in found:
        others = [other for other in found if other.name != entry.name]
        lambdas = {
            rule: Calibrator(past).calibrate(entry.features, (0, 1)).lam
            for rule, past in (
                ("Corollary 2", []),
                ("shipped prior", prior()),
                ("with the other families", prior() + others),
            )
        }
        scores = np.array(entry.curve)[:, 1]
        rules = lambdas | {f"λ = {lam}": lam for lam in LAMBDAS}
        regrets.append(scores.max() - np.interp([*rules.values()], LAMBDAS, scores))
        print(entry.id, scores.round(2), "predicted", np.round([*lambdas.values()], 2))
    for rule, lost in zip(rules, np.transpose(regrets), strict=True):
        print(f"{rule}: mean regret {lost.mean():.3f}, worst {lost.max():.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=CASES)
    parser.add_argument("--data", type=Path, default=Path("runs/outside"))
    parser.add_argument("--inputs", type=Path, help="As for experiments.robots.study.")
    given = parser.parse_args()
    run = plant_case if given.kind == "plants" else robot_case
    for case in CASES[given.kind]:
        if (key := " ".join(map(str, case))) not in read("curves", given.kind):
            store("curves", given.kind, key, run(given, *case))
    show(given.kind)


if __name__ == "__main__":
    main()

"""Assess controllers and a trained policy on each kind of log, and print the verdicts by kind.

It does only the cases that the file lacks, so it can be stopped and repeated.
"""

import argparse
import json
import tempfile
from pathlib import Path

import adaptlam
from adaptlam import files
from adaptlam.jobs.inputs import prepare
from experiments.assessing.scores import show
from experiments.misleading import kinds
from experiments.misleading.process import as_controller, as_policy
from experiments.plants.family import LEARNING

RESULTS = Path(__file__).parents[1] / "results/misleading.json"
# Vessels with lower seeds were looked at while the checks were being designed.
DRAWS = range(100, 105)
GROUPS = {"misleading": kinds.misleading, "unseen": kinds.unseen, "honest": kinds.honest}


def measure(case, seed):
    """For each policy: the verdict, the low end of the gain's interval, and the true gain."""
    data, levels = (case.logs(seed), case.source(seed)), case.plant.levels
    inputs = prepare(*data, {"horizon": case.horizon})
    assessor = inputs.assessor(inputs.models())
    judged = [(c, assessor.assess(as_policy(c, levels))) for c in case.policies.values()]
    with tempfile.TemporaryDirectory() as out:
        result = adaptlam.train(*data, out=out, horizon=case.horizon, history="none", **LEARNING)
        judged.append((as_controller(adaptlam.load_policy(out), levels), result.assessment))
    logged = case.plant.returns(case.logged).mean()
    gains = (case.plant.returns(controller).mean() - logged for controller, _ in judged)
    return [
        [found.verdict, round(found.gain_interval[0], 2), round(gain, 2)]
        for (_, found), gain in zip(judged, gains, strict=True)
    ]


def summary(rows):
    worse, better = ([row for row in rows if sign * row[2] > 0] for sign in (-1, 1))
    return {
        "Worse policies": len(worse),
        "Of those, the interval alone shows a gain": sum(low > 0 for _, low, _ in worse),
        "Of those, called better": sum(row[0] == "better" for row in worse),
        "Better policies": len(better),
        "Called better": sum(row[0] == "better" for row in better),
        "Called worse": sum(row[0] == "worse" for row in better),
        "Unknown, of all": sum(row[0] == "unknown" for row in rows),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS)
    out = parser.parse_args().out
    found, groups = json.loads(out.read_text()) if out.exists() else {}, {}
    for seed in DRAWS:
        for group, cases in GROUPS.items():
            for name, case in cases(kinds.vessel(seed)).items():
                if (key := f"{seed}: {name}") not in found:
                    found[key] = measure(case, seed)
                    lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in found.items())
                    files.write(out, "{\n" + ",\n".join(lines) + "\n}\n")
                groups.setdefault(group, {}).setdefault(name, []).extend(found[key])
    for own in groups.values():
        for name, rows in own.items():
            print(name, *summary(rows).values(), sep=" | ")
    show({g: summary([row for rows in own.values() for row in rows]) for g, own in groups.items()})


if __name__ == "__main__":
    main()

"""Assess controllers and a trained policy on each kind of log, and print the verdicts by kind.

It does only the cases that the file lacks, so it can be stopped and repeated.
"""

import argparse
import json
import tempfile
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import adaptlam
from adaptlam import files
from adaptlam.assessment import checks
from adaptlam.assessment.estimates import EstimatedTotal
from adaptlam.assessment.verdict import compare
from adaptlam.jobs.inputs import prepare
from experiments.assessing.scores import show
from experiments.misleading import kinds
from experiments.misleading.process import as_controller, as_policy
from experiments.plants.family import LEARNING

RESULTS = Path(__file__).parents[1] / "results/misleading.json"
# Vessels with lower seeds were looked at while the checks were being designed.
DRAWS = range(200, 205)
GROUPS = {"misleading": kinds.misleading, "honest": kinds.honest}


CHECKS = (
    "replay",
    "endings",
    "cuts",
    "confounding",
    "untried",
    "variants",
    "wear",
    "extrapolation",
)


@contextmanager
def failing_checks():
    """A set that gains the name of each check that fails."""
    failed = set()

    def watched(name, check, *arguments):
        for failure in check(*arguments):
            failed.add(name)
            yield failure

    with patch.multiple(checks, **{n: partial(watched, n, getattr(checks, n)) for n in CHECKS}):
        yield failed


def measure(case, seed):
    """For each policy: the verdict, whether the model showed a clear gain, the true gain, and the
    checks that failed."""
    data, levels, judged = (case.logs(seed), case.source(seed)), case.plant.levels, []
    inputs = prepare(*data, {"algo": LEARNING["algo"], "horizon": case.horizon})
    models = inputs.models()
    for controller in case.policies.values():
        with failing_checks() as failed:
            found = inputs.assessor(models).assess(as_policy(controller, levels))
        judged.append((controller, found, failed))
    with tempfile.TemporaryDirectory() as out, failing_checks() as failed:
        result = adaptlam.train(*data, out=out, horizon=case.horizon, history="none", **LEARNING)
        judged.append((as_controller(adaptlam.load_policy(out), levels), result.assessment, failed))
    logged, rows = case.plant.returns(case.logged).mean(), []
    for controller, found, failed in judged:
        low, high = found.gain_interval
        clear = compare(EstimatedTotal((low + high) / 2, (high - low) / 2)) == "better"
        gain = round(case.plant.returns(controller).mean() - logged, 2)
        rows.append([found.verdict, clear, gain, sorted(failed)])
    return rows


def summary(rows):
    worse, better = ([row for row in rows if sign * row[2] > 0] for sign in (-1, 1))
    return {
        "Worse policies": len(worse),
        "Of those, with a clear gain in the model": sum(row[1] for row in worse),
        "Of those, called better": sum(row[0] == "better" for row in worse),
        "Better policies": len(better),
        "Called better": sum(row[0] == "better" for row in better),
        "Called worse": sum(row[0] == "worse" for row in better),
        "Unknown, of all": sum(row[0] == "unknown" for row in rows),
    }


def worth(check, rows):
    """What would change if this check were removed."""
    caught = [(gain, failed) for _, clear, gain, failed in rows if clear and check in failed]
    return {
        "False gains that it stops": sum(gain < 0 for gain, _ in caught),
        "That no other check stops": sum(gain < 0 and len(failed) == 1 for gain, failed in caught),
        "True gains that it alone hides": sum(
            gain > 0 and len(failed) == 1 for gain, failed in caught
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, nargs="+", default=DRAWS)
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    out = arguments.out
    found, groups = json.loads(out.read_text()) if out.exists() else {}, {}
    for seed in arguments.draws:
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
    show({check: worth(check, [*chain(*found.values())]) for check in CHECKS})


if __name__ == "__main__":
    main()

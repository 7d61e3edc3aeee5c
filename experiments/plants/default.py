"""Run `adaptlam train` on the plants with no settings, and store what each candidate really earns.

It does only the cases that the files lack, so it can be stopped and repeated. Then it prints the
figures of all that are stored.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import adaptlam
from adaptlam import files
from adaptlam.data.io import save
from adaptlam.jobs.inputs import prepare
from adaptlam.runs import rundir
from adaptlam.training.pack import Member, Pack
from experiments.outside.runs import command
from experiments.plants import FAMILIES, UNSEEN
from experiments.plants.runs import BIASED, EPISODES, FIRST_SEED, SINGLES, TARGET_ROWS, read, source

RESULTS = Path(__file__).parents[1] / "results/default"
MORE_ROWS, BAD = 1600, 0.1
CASES = [*((TARGET_ROWS, name) for name in SINGLES), (MORE_ROWS, "mild")]
# Each pair is of a source and a worse one.
WORSE = ("equal", "mild"), ("mild", "far"), ("equal", "opposite"), ("far", "useless")


def measure(family, rows, name, draw):
    def earned(policy):
        policy.reset()
        returns = family.score(policy, EPISODES, 100 + draw).returns
        return round(float(family.normalised(returns.mean())), 3)

    data = family.log(rows, FIRST_SEED + draw), source(family, name)
    with tempfile.TemporaryDirectory() as folder:
        target, other, out = (Path(folder, part) for part in ("target.npz", "source.npz", "run"))
        save(data[0], target), save(data[1], other)
        given = "--target", target, "--source", other, "--out", out, "--history=none"
        seconds, result = command("train", *given)[0], adaptlam.load_result(out)
        returns = {
            row.name: earned(adaptlam.load_policy(out / rundir.policy_file(row.policy_name, 0)))
            for row in result.comparison
        }
    # The default's own value learner, on the source as given.
    inputs, lambdas = prepare(*data, {"method": "plain"}), (0.0, 0.5)
    alone = [x for key, x in returns.items() if key.endswith("QL, logs alone")]
    pack = Pack(inputs.pair, [Member(lam, 0) for lam in lambdas[len(alone) :]], inputs.spec)
    pack.train(inputs.spec.steps)
    mixed = alone + [earned(pack.actors().policy(k, 0, 0)) for k in range(len(pack))]
    return {
        "default": returns[result.policy.candidate],
        "clone": max(x for key, x in returns.items() if key.startswith("clone")),
        "logs alone": mixed[0],
        "λ = 0.5": mixed[1],
        "kept": result.policy.candidate,
        "lambda": round(result.policy.lam, 3),
        "candidates": {r.name: [round(r.lam, 3), returns[r.name]] for r in result.comparison},
        "verdict": result.assessment.verdict,
        "interval": family.normalised(np.array(result.assessment.interval)).round(3).tolist(),
        "seconds": seconds,
    }


def show(folder):
    cases = {
        (family, *json.loads(key)): case
        for family in FAMILIES
        for key, case in read(family, folder).items()
    }
    usual = {key: case for key, case in cases.items() if key[1] == TARGET_ROWS}
    columns = "clone", "logs alone", "λ = 0.5", "default"
    groups = {name: [c for k, c in usual.items() if name in k] for name in (*SINGLES, *FAMILIES)}
    groups["unseen"] = [case for key, case in usual.items() if key[0] in UNSEEN]
    print("", "Cases", *columns, "Bad", sep=" | ")
    for title, group in (groups | {"all": [*usual.values()]}).items():
        if len(table := np.array([[case[column] for column in columns] for case in group])):
            bad = np.sum(table[:, -1] < table[:, :-1].max(axis=1) - BAD)
            print(title, len(table), *(f"{x:.2f}" for x in table.mean(axis=0)), bad, sep=" | ")
    biased = [case for key, case in usual.items() if key[2] in BIASED]
    print(f"With a biased source, λ = 0.5 earns {np.mean([c['λ = 0.5'] for c in biased]):.2f}")
    for way in ("QL, logs alone", "QL, source as given", "QL, source corrected", "model learner"):
        own = [x for c in biased for name, x in c["candidates"].items() if name.endswith(way)]
        lambdas, returns = np.reshape(own, (-1, 2)).T
        print(f"  {way}: {returns.mean():.2f} in {len(own)}, at λ", np.sort(lambdas).round(2))
    print("Kept:", Counter(case["kept"] for case in usual.values()))

    def said(key, case):
        logged = FAMILIES[key[0]].normalised(FAMILIES[key[0]].references["logged"]["return"])
        return case["verdict"], "above the logs" if case["default"] > logged else "below"

    print("Verdicts:", Counter(said(*pair) for pair in cases.items()))
    known = [case for case in cases.values() if case["verdict"] != "unknown"]
    covered = sum(c["interval"][0] <= c["default"] <= c["interval"][1] for c in known)
    print(f"Intervals that hold the truth, unless unknown: {covered} of {len(known)}")
    changes = {
        "a worse source": [((TARGET_ROWS, a), (TARGET_ROWS, b)) for a, b in WORSE],
        "more logs": [((TARGET_ROWS, "mild"), (MORE_ROWS, "mild"))],
    }
    for title, steps in changes.items():
        pairs = [
            (case, later)
            for (family, *own, draw), case in cases.items()
            for before, after in steps
            if tuple(own) == before and (later := cases.get((family, *after, draw)))
        ]
        falls = sum(b["lambda"] < a["lambda"] for a, b in pairs)
        same = [
            b["candidates"][name][0] < lam
            for a, b in pairs
            for name, (lam, _) in a["candidates"].items()
            if name in b["candidates"] and lam and not name.startswith("clone")
        ]
        print(f"With {title}, the kept λ falls in {falls} of {len(pairs)} pairs,", end=" ")
        print(f"and that of one learner and method in {sum(same)} of {len(same)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--draws", type=int, nargs="*", default=[1])
    parser.add_argument("--rows", type=int, nargs="*", default=[TARGET_ROWS, MORE_ROWS])
    parser.add_argument("--out", type=Path, default=RESULTS)
    given = parser.parse_args()
    for family in given.families:
        found = read(family, given.out)
        for case in (
            (*case, draw) for draw in given.draws for case in CASES if case[0] in given.rows
        ):
            if (key := json.dumps(case)) not in found:
                found[key] = measure(FAMILIES[family], *case)
                lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in found.items())
                files.write(given.out / f"{family}.json", f"{{\n{lines}\n}}\n")
                print(family, key, found[key], flush=True)
    show(given.out)


if __name__ == "__main__":
    main()

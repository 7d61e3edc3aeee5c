"""Run the default `train` on the plants, with one source and with several, and store the returns.

It does only the cases that the files lack, so it can be stopped and repeated.
"""

import argparse
import json
from functools import cache
from pathlib import Path

from adaptlam import files
from adaptlam.data.mixing import concatenate
from adaptlam.jobs.inputs import prepare
from adaptlam.settings.candidate import CORRECTED, PLAIN, Candidate
from experiments import candidates
from experiments.candidates import SharedModels
from experiments.plants import FAMILIES, UNSEEN

RESULTS = Path(__file__).parents[1] / "results/correcting"
TARGET_ROWS, DRAWS, EPISODES = 400, 3, 100
GAPS = {"equal": 0, "mild": 0.4, "far": 1, "opposite": -1}
SINGLES = (*GAPS, "useless")
BIASED = [name for name, gap in GAPS.items() if gap]
GRID = (0.2, 0.5, 0.8, 1)
# The plain λ that train beside the default. λ = 0 is the same for every source, so it trains once.
LAMBDAS = {"equal": (0, 0.5, 1), "useless": (0.5,)} | dict.fromkeys(BIASED, GRID)
# For each draw of the target, sources of mixed quality.
MIXED = (("mild", "useless"), ("far", "mild", "useless"), SINGLES)
OPPOSITES, HALVES = ("far", "opposite"), ("low half", "high half")
HALVES_DRAWS = 1
# Logs and sources with lower seeds were looked at while the method was being designed.
FIRST_SEED = 1000


def cases(family):
    """Each is a draw of the target and the names of its sources. `+` joins files into one."""
    for draw in range(DRAWS):
        yield from ((draw, (name,)) for name in SINGLES)
    if family in UNSEEN:
        return
    for draw, names in enumerate(MIXED):
        yield from ((draw, names), (draw, ("+".join(names),)), (draw, OPPOSITES))
    for draw in range(HALVES_DRAWS):
        yield from ((draw, names) for names in (HALVES, HALVES[:1], HALVES[1:]))


def key(draw, names):
    return f"{draw}: {', '.join(names)}"


@cache
def source(family, name):
    if "+" in name:
        return concatenate([source(family, part) for part in name.split("+")])
    seed = FIRST_SEED + (*SINGLES, *HALVES).index(name)
    if name in HALVES:
        return family.source(GAPS["mild"], seed=seed, half=HALVES.index(name))
    return (
        family.useless_source(seed=seed)
        if name == "useless"
        else family.source(GAPS[name], seed=seed)
    )


def measure(family, draw, names):
    options = family.settings | {"seed": draw, "source_names": names}
    logs = family.log(TARGET_ROWS, FIRST_SEED + draw)
    inputs = prepare(logs, [source(family, name) for name in names], options)
    models = SharedModels(inputs.models().plant, effort=inputs.models().effort)
    found = candidates.predicted(inputs, models)
    plain = LAMBDAS.get(names[0], ()) if len(names) == 1 else ()
    tried = [found.recommended.candidate(), *map(Candidate, plain)]
    actors = candidates.trained(inputs, models, found, tried).actors()
    default, *curves = (
        round(float(family.normalised(family.score(policy, EPISODES, 100 + draw)[0].mean())), 3)
        for policy in (actors.policy(k, c.lam, draw) for k, c in enumerate(tried))
    )
    lambdas = {m: [found.after(m).lam, found.candidate(m).lam] for m in (PLAIN, CORRECTED)}
    return {
        "default": default,
        "method": found.recommended.method,
        "weights": [round(row.weight, 3) for row in found.sources],
        "errors": [[round(row.error, 3), round(row.corrected_error, 3)] for row in found.sources],
        "predicted": {method: [round(lam, 3) for lam in both] for method, both in lambdas.items()},
        PLAIN: dict(zip(map(str, plain), curves, strict=True)),
    }


def read(name, folder=RESULTS):
    path = folder / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    for name in arguments.families:
        found = read(name, arguments.out)
        for case in cases(name):
            if key(*case) not in found:
                found[key(*case)] = measure(FAMILIES[name], *case)
                lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in found.items())
                files.write(arguments.out / f"{name}.json", f"{{\n{lines}\n}}\n")
                print(name, key(*case), flush=True)


if __name__ == "__main__":
    main()

"""Assess controllers and trained policies on the plants, and store that beside the truth.

It does only the tasks that the files lack, so it can be stopped and repeated.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from adaptlam import files
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.scoring_plan import ScoringPlan
from adaptlam.methods.sources import prepare_sources
from adaptlam.settings.candidate import CORRECTED, Candidate
from adaptlam.training.pack import Member, Pack
from experiments.plants import FAMILIES

RESULTS = Path(__file__).parents[1] / "results/assessing"
GAPS = {"equal": 0, "mild": 0.4, "far": 1, "opposite": -1, "useless": None}
ROWS, EPISODES, FIRST_SEED = 400, 200, 2000
SKILLS, RANDOM = np.linspace(0, 1, 9), 9
TRAINED = (Candidate(0.8, CORRECTED), Candidate(0.5), Candidate(0.0))
# These are assessed again with twice the logs.
DOUBLED = (5, 7, 9, 18)
# No policy reaches it, so `within_limit` says whether the model's checks allow any claim.
NO_LIMIT = 1e9


def trained(inputs, models):
    spec = inputs.spec
    data = prepare_sources(inputs.pair, inputs.sources, [c.method for c in TRAINED], models)
    members = [Member(c.lam, spec.seed, source=data.source_for(c)) for c in TRAINED]
    pack = Pack(data.pair, members, spec)
    pack.train(spec.steps)
    return [pack.actors().policy(k, c.lam, spec.seed) for k, c in enumerate(TRAINED)]


class Functions(list):
    """Controllers, as a pack's actors."""

    def act(self, seen):
        return np.stack([act(own) for act, own in zip(self, seen, strict=True)])


def scored(inputs, models, policies):
    """By the scorer `model`, which sees a third of the logs."""
    scorer = ScoringPlan(inputs, "model", {}).for_stage("search", (0,), models).scorer
    actors = Functions(policies)
    scores = scorer.score(actors, [Member(0, 0)] * len(policies), [False] * len(policies))
    return [score.value for score in scores]


def measure(family, name):
    seed = FIRST_SEED + list(GAPS).index(name)
    gap, longer = GAPS[name], family.log(2 * ROWS, seed)
    source = family.useless_source(seed=seed) if gap is None else family.source(gap, seed=seed)
    options = family.settings | {"seed": seed, "max_cost": NO_LIMIT}
    inputs = prepare(longer.take(np.arange(ROWS)), source, options)
    models, gains = inputs.models(), family.random_gains(RANDOM, np.random.default_rng(seed))
    policies = {f"skill {skill:g}": family.controller(skill) for skill in SKILLS}
    policies |= {f"random {k}": family.with_gains(row) for k, row in enumerate(gains)}
    for candidate, policy in zip(TRAINED, trained(inputs, models), strict=True):
        policies[f"trained {candidate.method} {candidate.lam:g}"] = policy
    assessor, scores = inputs.assessor(models), scored(inputs, models, list(policies.values()))
    later = replace(assessor, logs=longer)
    rows = []
    for k, (label, policy) in enumerate(policies.items()):
        found, (returns, costs) = assessor.assess(policy), family.score(policy, EPISODES, seed)
        kept = {"verdict", "estimate", "interval", "cost", "cost_interval", "within_limit"}
        row = found.model_dump(include=kept) | {"policy": label, "score": scores[k]}
        row |= {"true": float(returns.mean()), "true_cost": float(costs.mean())}
        if k in DOUBLED and found.forecast:
            again = later.assess(policy)
            row["forecast"] = found.forecast.model_dump()
            row["doubled"] = again.model_dump(include={"verdict", "interval"})
        rows.append(json.loads(json.dumps(row), parse_float=lambda x: float(f"{float(x):.5g}")))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    for name in GAPS:
        for family in arguments.families:
            if not (path := arguments.out / f"{family}-{name}.jsonl").exists():
                rows = measure(FAMILIES[family], name)
                files.write(path, "".join(f"{json.dumps(row)}\n" for row in rows))
                print(family, name, flush=True)


if __name__ == "__main__":
    main()

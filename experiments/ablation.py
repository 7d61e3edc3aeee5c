"""What each stage of the model is worth, on the tasks that it was designed on.

Stages are added one by one to the simplest model. Each model corrects the source, a policy trains
on that with λ = 0.9, and three controllers are played in it. It does only the cases that its file
lacks, so it can be stopped and repeated.
"""

import argparse
import json
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np

from adaptlam import files
from adaptlam.dynamics import difference, fitting, reward
from adaptlam.jobs.inputs import prepare
from adaptlam.training.pack import Member, Pack
from experiments.candidates import SharedModels
from experiments.plants import FAMILIES, UNSEEN

RESULTS = Path(__file__).parent / "results/ablation.json"
GAPS, LAMBDA, SKILLS, EPISODES = (0.4, 1, -1), 0.9, (0.25, 0.75, 1), 100
# The logs' rows, by their seed.
LOGS = {305: 120, 306: 400, 307: 2000}
# Among `Features.groups`.
LINEAR, WAVES, RAMPS = slice(1, 4), slice(4, 5), slice(5, None)


def without(groups):
    usual = difference.Features.groups

    def kept(features):
        found = usual.__get__(features)
        found[groups] = 0
        return found

    return patch.object(difference.Features, "groups", property(kept))


# Each stage, and what switches it off.
STAGES = {
    "Gains and couplings": lambda: without(LINEAR),
    "Ramps along each action": lambda: without(RAMPS),
    "Random waves": lambda: without(WAVES),
    "The term for sensor noise": lambda: patch.object(difference, "MAX_NOISE_CORRELATION", -2),
    "Offsets in the reward": lambda: patch.object(reward, "OFFSET_ROUNDS", 0),
    "The reward's remainder": lambda: patch.object(reward, "STEPS", 0),
    "The fit over several steps": lambda: patch.object(fitting, "REFINED_ERROR", 0),
}
MODELS = ("The source as given", "An offset in each column", *STAGES)


def models(inputs):
    """For each of `MODELS`, the source to train on and the model to play in."""
    target, source = inputs.pair.target, inputs.pair.source
    for count in range(len(STAGES) + 1):
        with ExitStack() as stack:
            for switch_off in list(STAGES.values())[count:]:
                stack.enter_context(switch_off())
            found = SharedModels(inputs.models().plant).validated(target, source)
            if not count:
                yield source, None
            yield found.model.correct(source), found.simulator


def gain_error(family, model):
    """The mean miss of the controllers' gains over the logs, normalised."""
    controllers, logs = [family.controller(skill) for skill in SKILLS], model.logs
    first = np.flatnonzero(np.diff(logs.episode_ids, prepend=-1))
    logged = logs.returns()[:-1].mean()
    errors = []
    for controller in controllers:
        # The last episode is cut short.
        paths = model.play(controller, model.reset(first[:-1]), family.target.horizon)
        gain = (paths.rewards * paths.alive).sum(axis=0).mean() - logged
        true = (
            family.score(controller, EPISODES)[0]
            - family.score(family.logging_controller(), EPISODES)[0]
        )
        errors.append(abs(family.normalised(gain) - family.normalised(true.mean())))
    return round(float(np.mean(errors)), 3)


def measure(family, gap, seed):
    logs, source = family.log(LOGS[seed], seed), family.source(gap, seed=304)
    inputs = prepare(logs, source, family.settings)
    sources, simulators = zip(*models(inputs), strict=True)
    pack = Pack(inputs.pair, [Member(LAMBDA, 0, source=data) for data in sources], inputs.spec)
    pack.train(inputs.spec.steps)
    policies = (pack.actors().policy(k, LAMBDA, 0) for k in range(len(pack)))
    returns = [family.normalised(family.score(p, EPISODES, seed)[0].mean()) for p in policies]
    errors = [model and gain_error(family, model) for model in simulators]
    return [[round(float(x), 3), error] for x, error in zip(returns, errors, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS)
    out = parser.parse_args().out
    found = json.loads(out.read_text()) if out.exists() else {}
    for name, gap, seed in product([n for n in FAMILIES if n not in UNSEEN], GAPS, LOGS):
        if (key := f"{name} {gap} {seed}") not in found:
            found[key] = measure(FAMILIES[name], gap, seed)
            lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in found.items())
            files.write(out, "{\n" + ",\n".join(lines) + "\n}\n")
    table = np.array(list(found.values()), dtype=float)
    steps = np.diff(table, axis=1, prepend=table[:, :1])
    print("Return, its change and that change's standard error; then the same for the gain's error")
    for k, name in enumerate(MODELS):
        figures = table[:, k].mean(0), steps[:, k].mean(0), steps[:, k].std(0) / np.sqrt(len(table))
        print(name, *np.round(figures, 3).T.ravel(), sep=" | ")


if __name__ == "__main__":
    main()

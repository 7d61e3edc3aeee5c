"""Train on the corrected source at several λ, on tuning cases, and write the prior for that."""

import sys
from functools import cache

import numpy as np

from adaptlam import files
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from adaptlam.jobs.inputs import Inputs
from adaptlam.prediction.history import calibration, entries
from adaptlam.prediction.history.entries import Entry
from adaptlam.prediction.history.past_jobs import estimates_of
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.settings.candidate import CORRECTED, Candidate
from adaptlam.settings.spec import Spec
from experiments import candidates
from experiments.benchmark import settings, store
from experiments.benchmark.family import Case

LAMBDAS = (0, 0.5, 0.75, 0.9, 1)
SETTINGS = ((0.3, 150), (0.3, 500), (0.8, 500), (0.8, 2000))
FAMILIES = ("pendulum", "cartpole", "shop", "boat", "oven")
# The standard error of a normalised return of one seed, as the plain curves show it.
NOISE = 0.04


def cases(family, suite):
    return [Case(family.name, suite, gap, size, 0) for gap, size in SETTINGS]


@cache
def _models(layout):
    return Models(Plant(layout))


def measure(family, case):
    # As train does by default, in place of the paper's protocol.
    usual = {name: Spec.model_fields[name].default for name in ("method", "average_last")}
    pair, spec = family.pair(case), family.spec(case).model_copy(update=usual)
    inputs, models = Inputs(spec, pair, (pair.source,)), _models(pair.layout)
    found = candidates.predicted(inputs, models)
    pack = candidates.trained(inputs, models, found, [Candidate(x, CORRECTED) for x in LAMBDAS])
    starts = np.array([episode_seeds(seed, Purpose.SCORE, spec.episodes) for seed in pack.seeds])
    returns = rollouts(pack.actors(), family.env(), starts).mean(axis=1)
    estimates = estimates_of(found.corrected).model_dump().values()
    return {
        "estimates": [None if x is None else float(f"{x:.4g}") for x in estimates],
        "returns": [float(f"{x:.4g}") for x in returns],
    }


def prior():
    """An entry for each stored case, with its returns normalised as in the plain benchmark."""
    found = []
    for name in FAMILIES:
        low, high = settings.span(name)
        for case, row in store.read(store.RESULTS / "corrected", name).items():
            curve = ((np.array(row["returns"]) - low) / (high - low)).round(3).tolist()
            found.append(
                Entry(
                    id="-".join(map(str, case[2:])),
                    name=name,
                    features=settings.features(case, row),
                    curve=tuple(zip(LAMBDAS, curve, strict=True)),
                    noise=NOISE,
                    span=1,
                )
            )
    return found


if __name__ == "__main__":
    store.fill("corrected", measure, __doc__, FAMILIES, ["tuning"], cases)
    if len(sys.argv) == 1:
        files.write(calibration.CORRECTED_PRIOR, entries.to_text(prior()))

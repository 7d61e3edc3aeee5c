"""The predictor's ς, ξ and β on pixels, beside their values from plentiful target data.

The reference is the same regression, fitted to twenty times the target's rows. Source and target
are one game, so the source's true bias is 0.
"""

import numpy as np

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.dynamics.ridge import Ridge
from adaptlam.jobs.collect import collect
from adaptlam.prediction.basis import Basis
from adaptlam.prediction.predictor import Predictor, predict_mix, train_pilot
from adaptlam.prediction.regressions import MAX_FREEDOM
from adaptlam.prediction.theory.bounds import optimal_lambda
from adaptlam.progress import Progress
from adaptlam.settings.spec import make_spec
from experiments.benchmark.store import publish

GAMES, SOURCES, TARGET = ("maze", "miner"), ("1000-1099", "1050-1149"), "1100-1199"
SPEC = make_spec(
    {"algo": "cql", "encoder": "whitened", "batch_size": 64, "gamma": 0.9, "cql_alpha": 4}
)


def played(game, levels, rows, seed):
    options = {"env_args": {"levels": levels}, "policy": "expert", "seed": seed}
    return collect(f"procgen:{game}", rows, Progress(), **options)


def compare(pair, plenty):
    predictor = Predictor(pair, SPEC)
    pilot = train_pilot(pair, SPEC, lambda steps: None)
    ours, theirs = predictor.pair.target, predictor.pair.source
    y = {data: predictor.backups(pilot, data)[0] for data in (ours, theirs, plenty)}
    found = predict_mix(predictor, (y[ours], y[theirs]))[0]
    beta = Predictor(Pair(plenty, theirs), SPEC).density.beta

    def with_plenty(whitened_on):
        basis, centre = Basis(Pair(whitened_on, theirs), SPEC.seed), y[theirs].mean()
        at = basis(splits.at_most(plenty, 4000, 1))

        def fitted(data):
            ridge = Ridge(basis(data))
            return at @ ridge.weights(y[data][:, None] - centre, ridge.least_penalty(MAX_FREEDOM))

        truth = fitted(plenty)
        varsigma, xi = (float(np.square(fitted(data) - truth).mean()) for data in (ours, theirs))
        return np.round([varsigma, xi, beta, optimal_lambda(varsigma, xi, beta)], 2).tolist()

    return {
        "estimated ς, ξ, β, λ": np.round(
            [found.varsigma, found.xi, found.beta, found.lam], 2
        ).tolist(),
        # The estimate's whitening has seen the frames that are held out, as this one has.
        "with plenty": with_plenty(plenty),
        "with plenty, whitened without it": with_plenty(ours),
        "second estimate": round(found.shortfall_lambda, 2),
    }


def main():
    found = {}
    for game in GAMES:
        target, plenty = played(game, TARGET, 1000, 1), played(game, TARGET, 20_000, 9)
        found[game] = {
            s: compare(Pair(target, played(game, s, 20_000, 0)), plenty) for s in SOURCES
        }
    publish("pixels/diagnosis", found)


if __name__ == "__main__":
    main()

"""Which way of spending ten noisy trials finds the best λ?

Each made-up curve is one hump of height 1 with a random place and widths, seen through Gaussian
noise. Regret is the true height lost at the trial with the best observed score.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import optuna

from adaptlam import stats
from tuners.bayesian import Bayesian
from tuners.history import History
from tuners.strategy import Grid, evenly_spaced

TRIALS, CURVES, NOISE = 10, 60, (0.03, 0.1)


class PlainOptuna:
    """Optuna as it comes: TPE after ten random trials."""

    def __init__(self, seed):
        sampler = optuna.samplers.TPESampler(seed=seed)
        self.study, self.trials = optuna.create_study(direction="maximize", sampler=sampler), {}

    def start(self, done, slots):
        return slots

    def ask(self):
        if len(self.trials) == TRIALS:
            return None
        trial = self.study.ask()
        value = trial.suggest_float("value", 0, 1)
        self.trials[value] = trial
        return [value]

    def tell(self, value, score):
        self.study.tell(self.trials[value], score)


METHODS = {
    "even opening, then Gaussian process": lambda seed: Bayesian(TRIALS, seed),
    "even opening, then TPE": lambda seed: Bayesian(
        TRIALS, seed, optuna.samplers.TPESampler(seed=seed, n_startup_trials=1)
    ),
    "Optuna's own defaults": PlainOptuna,
    "ten-point grid": lambda seed: Grid(evenly_spaced(TRIALS)),
}


def regret(strategy, seed, noise):
    rng = np.random.default_rng(seed)
    peak, left, right = rng.uniform(), *rng.uniform(0.08, 0.5, 2)

    def height(value):
        return np.exp(-(((value - peak) / (left if value < peak else right)) ** 2))

    strategy.start(History(), 1)
    seen = {}
    while values := strategy.ask():
        (value,) = values
        seen[value] = height(value) + rng.normal(0, noise)
        strategy.tell(value, seen[value])
    return 1 - height(max(seen, key=seen.get))


def main():
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    results = {}
    for name, make in METHODS.items():
        for noise in NOISE:
            mean, (low, high) = stats.estimate([regret(make(s), s, noise) for s in range(CURVES)])
            found = {"regret": round(mean, 3), "interval": [round(low, 3), round(high, 3)]}
            results[f"{name}, noise {noise}"] = found
            print(name, noise, found, flush=True)
    path = Path(__file__).parent / "results" / "search_defaults.json"
    path.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()

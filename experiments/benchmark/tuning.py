"""Compare the ways of choosing λ on the stored trials: regret against steps and episodes.

Each search runs four times on a replicate. It sees three of the table's seeds, and its choice is
scored on the fourth. Between the table's λ, returns are interpolated.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import spearmanr

from adaptlam.jobs.search import PRUNING_CHECKS, SearchSpace
from adaptlam.prediction.history.calibration import Calibrator
from adaptlam.prediction.predictor import pilot_steps
from adaptlam.report.figures import new_figure
from adaptlam.scoring import stats
from adaptlam.settings.candidate import PLAIN, Candidate
from adaptlam.settings.groups import PAPER_GRID
from adaptlam.settings.spec import MEMBERS, Spec
from experiments.benchmark import settings, store
from experiments.benchmark.family import Case
from experiments.benchmark.prior import prior_of
from experiments.benchmark.trials import FAMILIES, LAMBDAS, SEARCH_SEEDS, SEEDS
from tuners.history import History
from tuners.history import Point as SearchPoint
from tuners.objective import Outcome
from tuners.search import Search, in_process

PLOT = Path(__file__).parents[2] / "docs/images/tuning.png"
PILOTS = 3
SEARCHES: dict[str, list[dict[str, Any]]] = {
    "grid": [{"tuner": "grid", "trials": 3}, {"tuner": "grid", "trials": 5}, {"tuner": "grid"}],
    "random": [{"sampler": "random", "trials": n} for n in (3, 5, 10)],
    "Optuna": [{"trials": n} for n in (3, 5, 10)],
    "Optuna, TPE": [{"sampler": "tpe", "trials": 10}],
    "Optuna, pruned": [{"prune": True, "trials": 10}],
    "Optuna, warm": [{"warm_start": True, "trials": n} for n in (2, 3, 5)],
}


class Point(NamedTuple):
    method: str
    trials: int
    earned: float
    runs: float
    """Gradient steps spent on choosing and on one policy, in units of one policy's."""
    scorings: float
    """Target episodes, in units of one policy's scoring."""


class Lookup:
    """An objective that reads the table, in two rounds: up to the pruning check, and the rest."""

    def __init__(self, table: np.ndarray, checked: bool, points: list[SearchPoint]) -> None:
        self._values = [point.value for point in points]
        self._rounds = zip(table, np.diff([0, *PRUNING_CHECKS, 1]), (checked, True), strict=True)

    def advance(self, deadline: float | None = None) -> list[Outcome]:
        scores, share, scored = next(self._rounds)
        cost = {"runs": share * SEARCH_SEEDS, "scorings": scored * SEARCH_SEEDS}
        return [
            Outcome(np.interp(v, LAMBDAS, scores) if scored else None, cost) for v in self._values
        ]


def search(spec: Spec, table: np.ndarray, hint: Any) -> History:
    space = SearchSpace(spec, {PLAIN: Candidate(hint.lam)} if spec.warm_start else {})
    run = Search(space.strategy(1)[0], rounds=2)
    in_process(lambda points: Lookup(table, spec.prune, points), run)
    return run.history


def points(case: Case, found: dict[str, Any], model: Calibrator) -> Iterator[Point]:
    spec, table = store.FAMILIES[case.family].spec(case), np.array(found["table"])
    prediction, curve = found["prediction"], table[-1].mean(axis=1)
    hint = model.calibrate(settings.features(case, prediction), prediction["interval"])
    piloting, offline = PILOTS * pilot_steps(spec) / spec.steps, found["offline"]
    for method, lam, runs in (
        ("λ = 0.5", 0.5, 0),
        ("Corollary 2", prediction["choices"][0], piloting),
        ("calibrated", hint.lam, piloting),
        # An evaluator takes half a policy's steps.
        ("offline grid", PAPER_GRID[np.argmax(offline["estimated"])], 1.5 * 7 * SEARCH_SEEDS),
    ):
        yield Point(
            method, 7 * (method == "offline grid"), np.interp(lam, LAMBDAS, curve), runs + 1, 0
        )
    yield Point("adaptive", 0, np.mean(found["adaptive"]), 1, 0)
    for tuner in ("pbt", "pb2"):
        runs = MEMBERS * SEARCH_SEEDS
        earned = np.mean(found[tuner]["returns"])
        yield Point(tuner.upper(), MEMBERS, earned, runs + 1, runs * spec.generations)
    for method, variants in SEARCHES.items():
        for changes in variants:
            rows = []
            for fresh in range(SEEDS):
                chosen = spec.model_copy(update=changes | {"seed": spec.seed + fresh})
                history = search(chosen, np.delete(table, fresh, axis=2).mean(axis=2), hint)
                spent = [
                    sum(row.details[key] for row in history.rows) for key in ("runs", "scorings")
                ]
                rows.append(
                    [np.interp(history.best().point.value, LAMBDAS, table[-1, :, fresh]), *spent]
                )
            earned, runs, scorings = np.mean(rows, axis=0)
            runs += 1 + piloting * chosen.warm_start
            yield Point(method, chosen.trial_count, earned, runs, scorings)


def gather() -> tuple[dict[tuple[str, int], np.ndarray], dict[str, list[float]]]:
    """For each method, regret, steps and episodes `[replicates, 3]`; and rank correlations."""
    known, rows, ranks = settings.load("tuning") + settings.load("reporting"), defaultdict(list), {}
    for name in FAMILIES:
        model = Calibrator(prior_of(s for s in known if s.family.name != name))
        (low, high), ranks[name] = settings.span(name), []
        for case, found in store.read(store.RESULTS / "trials", name).items():
            spec, best = store.FAMILIES[name].spec(case), np.mean(found["table"][-1], axis=1).max()
            for point in points(case, found, model):
                regret = (best - point.earned) / (high - low)
                costs = point.runs * spec.steps, point.scorings * spec.episodes
                rows[point.method, point.trials].append((regret, *costs))
            ranks[name].append(spearmanr(*found["offline"].values()).statistic)
    return {key: np.array(values) for key, values in rows.items()}, ranks


def summary(rows: dict[tuple[str, int], np.ndarray], ranks: dict[str, list[float]]) -> dict:
    methods = {}
    for (method, trials), table in rows.items():
        methods[f"{method}, {trials} trials" if trials else method] = {
            "regret": _estimate(table[:, 0]),
            "by family": table[:, 0].reshape(len(FAMILIES), -1).mean(axis=1).round(3).tolist(),
            "steps": round(table[:, 1].mean()),
            "episodes": round(table[:, 2].mean()),
            **{
                f"less {other}": _estimate(table[:, 0] - rows[other, count][:, 0])
                for other, count in (("λ = 0.5", 0), ("Corollary 2", 0), ("grid", 7))
            },
        }
    everywhere = {"all": [rank for own in ranks.values() for rank in own]}
    return {
        "methods": methods,
        "offline rank correlation": {k: _estimate(v) for k, v in (ranks | everywhere).items()},
    }


def draw(rows: dict[tuple[str, int], np.ndarray]) -> None:
    figure, plots = new_figure(columns=2, height=4.8)
    for k, method in enumerate(dict.fromkeys(method for method, _ in rows)):
        means = np.array([table.mean(axis=0) for key, table in rows.items() if key[0] == method])
        for plot, cost in zip(plots, means.T[1:], strict=True):
            plot.plot(cost, means[:, 0], "osD^vP*Xph<>d"[k] + "-", color=f"C{k}", label=method)
    plots[0].set(xscale="log", xlabel="Gradient steps", ylabel="Mean normalised regret")
    plots[1].set(xlabel="Target episodes")
    for plot in plots:
        plot.set_ylim(0, None)
    figure.legend(
        *plots[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(PLOT, dpi=110)


def _estimate(values: Any) -> list[float]:
    mean, interval = stats.estimate(values)
    return np.round([mean, *interval], 3).tolist()


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    found = gather()
    store.publish("tuning", summary(*found))
    draw(found[0])

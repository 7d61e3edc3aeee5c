"""Score the stored predictions on the stored curves, and draw them against the best λ.

The calibrated λ of a family comes from a model that has seen no case of that family.
"""

import argparse
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from adaptlam.prediction.history.calibration import Calibrated, Calibrator
from adaptlam.report.figures import BLUE, GREY, ORANGE
from experiments.benchmark import settings, store
from experiments.benchmark.prior import prior_of
from experiments.benchmark.settings import Setting

PLOT = Path(__file__).parents[2] / "docs/images/prediction.png"
RESAMPLES = 2000
CHOICES = {1: "β = 1", 2: "max form", 4: "literal"}

Rules = dict[str, np.ndarray]
"""Each rule's λ for each draw of a setting."""


def advice(
    reported: list[Setting], known: list[Setting], own_history: bool
) -> list[list[Calibrated]]:
    """With `own_history`, the family's tuning cases stand for a user's own earlier jobs."""
    models = {}
    for family in {setting.family for setting in reported}:
        earlier = [s for s in known if s.family is family and s.cases[0].suite == "tuning"]
        own = [s.entry(draw, averaged=False) for s in earlier for draw in range(2) if own_history]
        models[family] = Calibrator(prior_of(s for s in known if s.family is not family), own)
    return [
        [
            models[s.family].calibrate(s.features(d), p["interval"])
            for d, p in enumerate(s.predictions)
        ]
        for s in reported
    ]


def rules(setting: Setting, calibrated: list[Calibrated], taught: list[Calibrated]) -> Rules:
    choices = np.array([prediction["choices"] for prediction in setting.predictions]).T
    job = setting.features(0)
    return {
        "Corollary 2": choices[0],
        "calibrated": np.array([found.lam for found in calibrated]),
        "calibrated, own history": np.array([found.lam for found in taught]),
        **{name: choices[k] for k, name in CHOICES.items() if k < len(choices)},
        "λ = 0.5": np.array(0.5),
        "concatenation": np.array(1 / (1 + job.target_transitions / job.source_transitions)),
    }


def regrets(group: Sequence[Setting], chosen: Sequence[Rules]) -> dict[str, Any]:
    """Means over settings, with 95% intervals from resampling the settings."""
    grid = group[0].family.lambdas
    fixed = np.array([[s.regret(lam).mean() for lam in grid] for s in group])
    draws = np.random.default_rng(0).integers(len(group), size=(RESAMPLES, len(group)))
    # The best fixed λ is chosen in hindsight, on the very settings that it is scored on.
    best, resampled_best = fixed.mean(axis=0).min(), fixed[draws].mean(axis=1).min(axis=1)
    found: dict[str, Any] = {
        "best fixed": {
            "lambda": grid[fixed.mean(axis=0).argmin()],
            "regret": _with_interval(best, resampled_best),
        }
    }
    for name in chosen[0]:
        lost = np.array([s.regret(c[name]).mean() for s, c in zip(group, chosen, strict=True)])
        resampled = lost[draws].mean(axis=1)
        found[name] = {"regret": _with_interval(lost.mean(), resampled)}
        if not all(s.flat for s in group):
            ratios = resampled / resampled_best.clip(1e-9)
            found[name]["ratio"] = _with_interval(lost.mean() / best, ratios)
    return found


def coverage(group: Sequence[Setting], intervals: Sequence[Sequence[Any]]) -> dict[str, float]:
    cases = [(s, i) for s, own in zip(group, intervals, strict=True) for i in own]
    return {
        "covered": round(np.mean([s.covers(i) for s, i in cases]), 3),
        "covered where not flat": round(np.mean([s.covers(i) for s, i in cases if not s.flat]), 3),
        "mean width": round(np.mean([high - low for _, (low, high) in cases]), 3),
    }


def falls(group: Sequence[Setting], calibrated: Sequence[list[Calibrated]]) -> dict[str, float]:
    """Among cases that differ only in their gap, or their size, how often the larger has less λ."""
    both = zip(group, calibrated, strict=True)
    lambdas = {case: a.lam for s, own in both for case, a in zip(s.cases, own, strict=True)}
    found = {}
    for axis in ("gap", "size"):
        fell = [
            lambdas[b] < lambdas[a]
            for a, b in product(lambdas, repeat=2)
            if a < b and a._replace(**{axis: getattr(b, axis)}) == b
        ]
        found[f"calibrated λ falls with the {axis}"] = round(np.mean(fell), 3)
    # What the worse end of "any λ from a to b will do" costs, beyond the calibrated λ's regret.
    extra = [
        [s.regret(end)[draw] - s.regret(a.lam)[draw] for end in a.flat]
        for s, own in zip(group, calibrated, strict=True)
        for draw, a in enumerate(own)
        if a.flat
    ]
    found["cases with a flat stretch"] = round(len(extra) / len(lambdas), 3)
    return found | {"lost at its worse end": round(np.mean(extra, axis=0).max(), 3) if extra else 0}


def summary(
    reported: list[Setting], chosen: list[Rules], calibrated: list[list[Calibrated]]
) -> dict:
    def over(wanted: Callable[[Setting], bool]) -> list[int]:
        return [i for i, setting in enumerate(reported) if wanted(setting)]

    def table(rows: list[int]) -> dict[str, Any]:
        group = [reported[i] for i in rows]
        counts = {"settings": len(group), "flat": sum(s.flat for s in group)}
        return counts | regrets(group, [chosen[i] for i in rows])

    found: dict[str, Any] = {}
    for kind, rows in (
        ("tabular", over(lambda s: s.tabular)),
        ("neural", over(lambda s: not s.tabular)),
    ):
        group = [reported[i] for i in rows]
        found[kind] = table(rows) | {
            "interval": coverage(group, [[p["interval"] for p in s.predictions] for s in group]),
            "calibrated interval": coverage(
                group, [[a.interval for a in calibrated[i]] for i in rows]
            ),
        }
    for kind, flat in product(("tabular", "neural"), (False, True)):
        wanted = kind == "tabular", flat
        rows = over(lambda s, wanted=wanted: (s.tabular, s.flat) == wanted)
        found[f"{kind}, {'flat' if flat else 'where λ matters'}"] = table(rows)
    for kind in ("tabular", "neural"):
        rows = over(lambda s, kind=kind: s.tabular == (kind == "tabular"))
        found[kind] |= falls([reported[i] for i in rows], [calibrated[i] for i in rows])
    for name in store.FAMILIES:
        rows = over(lambda s, name=name: s.family.name == name)
        found[name] = table(rows)
        for rule in ("Corollary 2", "calibrated"):
            for axis in ("gap", "size"):
                places = np.array([getattr(reported[i].cases[0], axis) for i in rows])
                means = np.array([chosen[i][rule].mean() for i in rows])
                trend = {str(x): round(means[places == x].mean(), 2) for x in np.unique(places)}
                found[name][rule][f"λ by {axis}"] = trend
    found["settings"] = {
        "{}, gap {}, N {}".format(s.family.name, *s.cases[0][2:4]): {
            "best": s.best,
            "tied": np.array(s.family.lambdas)[s.tied].tolist(),
            "flat": s.flat,
            **{rule: round(c[rule].mean(), 2) for rule in ("Corollary 2", "calibrated")},
        }
        for s, c in zip(reported, chosen, strict=True)
    }
    return found


def draw(reported: list[Setting], chosen: list[Rules]) -> None:
    figure = Figure(figsize=(8.5, 9), layout="constrained")
    plots = figure.subplots(3, 3, sharex=True, sharey=True).ravel()
    for plot, name in zip(plots, store.FAMILIES, strict=True):
        own = [(s, c) for s, c in zip(reported, chosen, strict=True) if s.family.name == name]
        plot.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        for setting, lambdas in own:
            tied = np.array(setting.family.lambdas)[setting.tied]
            for rule, colour, shape in (("Corollary 2", ORANGE, "o"), ("calibrated", BLUE, "^")):
                lam, face = lambdas[rule].mean(), "white" if setting.flat else colour
                plot.plot([tied.min(), tied.max()], [lam, lam], color=colour, alpha=0.25)
                plot.plot(
                    setting.best,
                    lam,
                    shape,
                    color=colour,
                    mfc=face,
                    label=rule + " (flat curve)" * setting.flat,
                )
        plot.set(title=name, aspect="equal")
    entries = {
        label: h for p in plots for h, label in zip(*p.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        *zip(*[(entries[k], k) for k in sorted(entries)], strict=True),
        loc="outside upper center",
        ncols=2,
        frameon=False,
    )
    figure.supxlabel("Searched λ*; faint lines span the λ that cannot be told from it")
    figure.supylabel("Predicted λ, mean over draws")
    figure.savefig(PLOT, dpi=100)


def _with_interval(value: float, resampled: np.ndarray) -> list[float]:
    return np.round([value, *np.quantile(resampled, [0.025, 0.975])], 4).tolist()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    reported = settings.load("reporting")
    known = settings.load("tuning") + reported
    calibrated, taught = (advice(reported, known, own) for own in (False, True))
    chosen = [rules(*row) for row in zip(reported, calibrated, taught, strict=True)]
    store.publish("prediction", summary(reported, chosen, calibrated))
    draw(reported, chosen)


if __name__ == "__main__":
    main()

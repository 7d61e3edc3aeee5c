"""The report's plots."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptlam.report.wording import weight
from adaptlam.results import Prediction, Result, Score
from adaptlam.theory.bounds import Ratios, bound_terms

# The Okabe-Ito palette, which stays distinct with colour blindness.
ORANGE, BLUE, GREEN, PINK, SKY, GREY = "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#999"
INK = "#222"
COLOURS = {
    "predicted": ORANGE,
    "searched": BLUE,
    "target only": GREEN,
    "equal weights": INK,
    "source only": PINK,
    "concatenation": SKY,
}
LAMBDA_AXIS = "λ, the weight on the source (0: target only, 1: source only)"


def new_figure(columns: int = 1, height: float = 3.8) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8.6, height), layout="constrained")
    axes = list(figure.subplots(1, columns, squeeze=False)[0])
    for plot in axes:
        plot.spines[["top", "right"]].set_visible(False)
        plot.grid(axis="y", color="#e8e8e8")
        plot.set_axisbelow(True)
    return figure, axes


def _legend(figure: Figure, plot: Axes) -> None:
    figure.legend(
        *plot.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )


def _mark_choices(plot: Axes, result: Result) -> None:
    if predicted := result.predicted:
        plot.axvspan(*predicted.interval, color=ORANGE, alpha=0.1, linewidth=0)
        label = f"predicted λ* = {weight(predicted.lam)} (90% band)"
        plot.axvline(predicted.lam, color=ORANGE, label=label)
    if searched := result.searched:
        label = f"searched λ* = {weight(searched.lam)}"
        plot.axvline(searched.lam, color=BLUE, linestyle="--", label=label)
    plot.set(xlim=(-0.03, 1.03), xlabel=LAMBDA_AXIS)


def _scored(rows: Sequence[Score]) -> list[Score]:
    return sorted({r.lam: r for r in rows if r.score is not None}.values(), key=lambda r: r.lam)


def _arrays(rows: Sequence[Score]) -> np.ndarray:
    """λ, score, and the two ends of the interval."""
    return np.array([(r.lam, r.score, *(r.interval or (r.score, r.score))) for r in rows]).T


def return_against_lambda(result: Result) -> Figure:
    figure, (plot,) = new_figure(height=4.2)
    shown = rows = _scored(result.comparison)
    if result.searched:
        trials = _scored(result.searched.trials)
        lam, score, _, _ = _arrays(trials)
        plot.plot(lam, score, color=GREY, label="search: mean and seeds")
        dots = [(row.lam, value) for row in trials for value in row.seed_scores.values()]
        plot.plot(*np.array(dots).T, ".", color=GREY, alpha=0.6)
        shown = rows + trials
    seeds = "fresh seeds: " if result.searched else ""
    for worse, label in ((False, "best or tied"), (True, "worse")):
        if chosen := [row for row in rows if (row.tied_with_best is False) == worse]:
            lam, score, low, high = _arrays(chosen)
            plot.errorbar(
                lam,
                score,
                (score - low, high - score),
                fmt="o",
                color=INK,
                markerfacecolor="white" if worse else INK,
                capsize=3,
                zorder=5,
                label=seeds + label,
            )
    _mark_choices(plot, result)
    # An interval over two or three seeds can be wide enough to flatten the curve.
    seen = [score for row in shown for score in row.seed_scores.values()]
    if margin := 0.3 * (max(seen) - min(seen)):
        low, high = plot.get_ylim()
        plot.set_ylim(max(low, min(seen) - margin), min(high, max(seen) + margin))
    plot.set_ylabel("Return in the target environment")
    _legend(figure, plot)
    return figure


def bias_variance(result: Result, predicted: Prediction) -> Figure:
    figure, (plot,) = new_figure()
    lam = np.linspace(0, 1, 201)
    variance, bias = bound_terms(
        lam, predicted.varsigma, predicted.xi, Ratios(predicted.beta, predicted.beta)
    )
    plot.plot(lam, variance, color=GREEN, label="variance, from the small target")
    plot.plot(lam, bias, color=PINK, label="bias, from the source")
    plot.plot(lam, variance + bias, color=INK, linewidth=2, label="their sum")
    _mark_choices(plot, result)
    plot.set(ylabel="Estimated excess TD error", ylim=(0, None))
    _legend(figure, plot)
    return figure


def learning_curves(result: Result) -> Figure:
    figure, plots = new_figure(columns=2 if result.env else 1)
    for row in result.comparison:
        label = f"{row.name}, λ = {weight(row.lam)}" if row.name in COLOURS else row.name
        series = [row.curve.returns, row.curve.losses["td"]][-len(plots) :]
        for plot, values in zip(plots, series, strict=True):
            points = np.array(values, dtype=np.float64)
            plot.plot(row.curve.steps, points, ".-", color=COLOURS.get(row.name), label=label)
            plot.set_xlabel("Gradient steps")
    plots[0].set_ylabel("Return")
    plots[-1].set_ylabel("TD loss on the training data")
    if all(loss != 0 for row in result.comparison for loss in row.curve.losses["td"]):
        plots[-1].set_yscale("log")
    _legend(figure, plots[0])
    return figure

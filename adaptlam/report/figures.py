"""The report's plots."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptlam.prediction.theory.bounds import Ratios, bound_terms
from adaptlam.report.wording import MEASURES, mix, weight
from adaptlam.runs.results import ComparisonRow, Prediction, Result, ScoreSummary
from adaptlam.settings.candidate import CORRECTED, PLAIN, Rule

# The Okabe-Ito palette, which stays distinct with colour blindness.
ORANGE, BLUE, GREEN, PINK, SKY, GREY = "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#999"
INK, AMBER, VIOLET = "#222", "#E69F00", "#5D3A9B"
BROWN, OLIVE = "#8C510A", "#6B8E23"
COLOURS = {
    Rule.PREDICTED: ORANGE,
    Rule.CALIBRATED: AMBER,
    Rule.RECOMMENDED: GREY,
    Rule.SEARCHED: BLUE,
    Rule.ADAPTIVE: VIOLET,
    Rule.TARGET_ONLY: GREEN,
    Rule.EQUAL_WEIGHTS: INK,
    Rule.SOURCE_ONLY: PINK,
    Rule.CONCATENATION: SKY,
}
CORRECTED_COLOURS = {Rule.PREDICTED: BROWN, Rule.CALIBRATED: OLIVE}
LAMBDA_AXIS = "λ, the weight on the source (0: target only, 1: source only)"


def new_figure(columns: int = 1, height: float = 3.8) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8.6, height), layout="constrained")
    axes = list(figure.subplots(1, columns, squeeze=False)[0])
    for plot in axes:
        plot.spines[["top", "right"]].set_visible(False)
        plot.grid(axis="y", color="#e8e8e8")
        plot.set_axisbelow(True)
    return figure, axes


def _legend(figure: Figure, *plots: Axes) -> None:
    each = (zip(*plot.get_legend_handles_labels(), strict=True) for plot in plots)
    once = {label: handle for pairs in each for handle, label in pairs}
    figure.legend(once.values(), once, loc="outside upper center", ncols=3, frameon=False)


def _mark_choices(plot: Axes, result: Result, corrected: bool = True) -> None:
    before = len(plot.lines)
    if predicted := result.predicted:
        plot.axvline(predicted.lam, color=ORANGE, label=f"Corollary 2: λ = {weight(predicted.lam)}")
        if calibrated := predicted.calibrated:
            plot.axvspan(*calibrated.interval, color=AMBER, alpha=0.12, linewidth=0)
            text = f"calibrated: λ = {weight(calibrated.lam)} (90% band)"
            plot.axvline(calibrated.lam, color=AMBER, linestyle="-.", label=text)
        if corrected and predicted.corrected:
            lam = predicted.candidate(CORRECTED).lam
            text = f"calibrated, corrected: λ = {weight(lam)}"
            plot.axvline(lam, color=OLIVE, linestyle="-.", label=text)
    searched = result.searched
    if searched and not searched.schedule and (corrected or searched.method == PLAIN):
        text = "searched" + f", {searched.method}" * (searched.method != PLAIN)
        text += f": λ = {weight(searched.lam)}"
        plot.axvline(searched.lam, color=BLUE, linestyle="--", label=text)
    for line in plot.lines[before:]:
        # Above the error bars, which stand at the same λ.
        line.set(zorder=6, alpha=0.8)
    plot.set(xlim=(-0.03, 1.03), xlabel=LAMBDA_AXIS)


def _scored(rows: Sequence[ScoreSummary]) -> list[ScoreSummary]:
    return sorted((row for row in rows if row.score is not None), key=lambda row: row.lam)


def _arrays(rows: Sequence[ScoreSummary]) -> np.ndarray:
    """λ, score, and the two ends of the interval."""
    return np.array([(r.lam, r.score, *(r.interval or (r.score, r.score))) for r in rows]).T


def return_against_lambda(result: Result) -> Figure:
    figure, (plot,) = new_figure(height=4.2)
    shown = rows = _scored(result.comparison)
    if result.searched and not result.searched.schedule:
        trials = _scored(result.searched.trials)
        # Trials that differ in other settings too are not points of one curve.
        style = "s" if result.searched.settings or result.searched.shares else "-"
        for method in dict.fromkeys(row.method for row in trials):
            own, colour = (
                [r for r in trials if r.method == method],
                GREY if method == PLAIN else OLIVE,
            )
            name = "search" + f", {method}" * (method != PLAIN)
            plot.plot(*_arrays(own)[:2], style, color=colour, label=f"{name}: mean and seeds")
            dots = [(row.lam, value) for row in own for value in row.seed_scores.values()]
            plot.plot(*np.array(dots).T, ".", color=colour, alpha=0.6)
        shown = rows + trials
    for method, worse in product(dict.fromkeys(row.method for row in rows), (False, True)):
        if chosen := [r for r in rows if (r.method, r.tied_with_best is False) == (method, worse)]:
            (lam, score, low, high), colour = _arrays(chosen), INK if method == PLAIN else OLIVE
            name = ("fresh seeds" if result.searched else "as given") if method == PLAIN else method
            plot.errorbar(
                lam,
                score,
                (score - low, high - score),
                fmt="o" if method == PLAIN else "^",
                color=colour,
                markerfacecolor="white" if worse else colour,
                capsize=3,
                elinewidth=0.8,
                zorder=5,
                label=f"{name}: {'worse' if worse else 'best or tied'}",
            )
    for row in result.comparison:
        if row.score is not None and row.schedule:
            text, colour = f"{row.name} schedule, at its mean", COLOURS[row.rule]
            plot.plot(row.lam, row.score, "D", ms=12, mfc="none", color=colour, label=text)
    _mark_choices(plot, result)
    # An interval over two or three seeds can be wide enough to flatten the curve.
    seen = [score for row in shown for score in row.seed_scores.values()]
    if margin := 0.3 * (max(seen) - min(seen)):
        low, high = plot.get_ylim()
        plot.set_ylim(max(low, min(seen) - margin), min(high, max(seen) + margin))
    plot.set_ylabel(MEASURES[result.scoring].capitalize() + " in the target" * bool(result.env))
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
    _mark_choices(plot, result, corrected=False)
    plot.set(ylabel="Estimated excess error", ylim=(0, None))
    _legend(figure, plot)
    return figure


# The first of these that a learner has is drawn.
LOSSES = {
    "td": "TD loss on the training data",
    "lost reward": "Minus the reward of a step in the model",
    "imitation": "Imitation loss",
}


def learning_curves(result: Result) -> Figure:
    played = any(value is not None for row in result.comparison for value in row.curve.returns)
    rows = result.comparison
    own = [next(name for name in LOSSES if name in row.curve.losses) for row in rows]
    figure, plots = new_figure(columns=played + len(losses := [*dict.fromkeys(own)]))
    for k, (row, loss) in enumerate(zip(rows, own, strict=True)):
        text = row.name if row.rule == Rule.GIVEN else f"{row.name}, λ {mix(row)}"
        colour = f"C{k}" if row.algo else _colour(row, result)
        series = [(plots[played + losses.index(loss)], row.curve.losses[loss], LOSSES[loss])]
        for plot, values, title in [(plots[0], row.curve.returns, "Return")] * played + series:
            points = np.array(values, dtype=np.float64)
            plot.plot(row.curve.steps, points, ".-", color=colour, label=text)
            plot.set(xlabel="Gradient steps", ylabel=title)
    for plot in plots[played:]:
        if not any((np.asarray(line.get_ydata()) <= 0).any() for line in plot.lines):
            plot.set_yscale("log")
    _legend(figure, *plots)
    return figure


def schedules(result: Result) -> Figure:
    """λ against steps for each moving candidate, over the population that bred one."""
    lineage = result.searched.lineage if result.searched else ()
    figure, plots = new_figure(columns=2 if lineage else 1)
    earlier = {(g.member, g.end): g for g in lineage}
    for g in lineage:
        plots[0].plot([g.start, g.end], [g.lam] * 2, color=GREY, label="other members")
        if before := earlier.get((g.member if g.parent is None else g.parent, g.start)):
            if g.parent is not None:
                plots[0].plot([g.start] * 2, [before.lam, g.lam], ":", color=GREY)
                plots[0].plot(
                    g.start, g.lam, "o", color=INK, markersize=4, zorder=4, label="copied"
                )
            scores = np.array([before.score, g.score], dtype=np.float64)
            look = {"color": BLUE, "linewidth": 2.5, "zorder": 3} if g.ancestor else {"color": GREY}
            plots[1].plot([g.start, g.end], scores, ".-", **look)
    for row in result.comparison:
        if row.schedule:
            steps, lambdas = zip(
                *row.schedule, (row.curve.steps[-1], row.schedule[-1][1]), strict=True
            )
            text = (
                "adaptive, mean of seeds" if row.rule == Rule.ADAPTIVE else "the winner's lineage"
            )
            plots[0].step(steps, lambdas, where="post", color=COLOURS[row.rule], lw=2.5, label=text)
    plots[-1].set(xlabel="Gradient steps", ylabel=MEASURES[result.scoring].capitalize())
    plots[0].set(xlabel="Gradient steps", ylabel="λ", ylim=(-0.03, 1.03))
    _legend(figure, plots[0])
    return figure


def _colour(row: ComparisonRow, result: Result) -> str | None:
    """None takes the next of the cycle, for a row whose rule's colour another row has."""
    if row.rule in CORRECTED_COLOURS and row is result.row(row.rule, CORRECTED):
        return CORRECTED_COLOURS[row.rule]
    return COLOURS.get(row.rule) if row is result.row(row.rule) else None

"""A study's plots: return against λ, one panel for each environment and algorithm."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from adaptlam.report.figures import BLUE, GREEN, INK, ORANGE, PINK, SKY
from adaptlam.scoring import stats
from adaptlam.study import claims
from adaptlam.study.findings import ReturnCurve
from adaptlam.study.plan import Cell, Reference

_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY)


def panels(
    curves: Sequence[ReturnCurve],
    lambdas: Sequence[float],
    label: Callable[[Cell], str],
    references: dict[Cell, Reference],
    reference_label: str,
) -> Figure:
    envs = list(dict.fromkeys(curve.cell.env for curve in curves))
    algos = list(dict.fromkeys(curve.cell.algo for curve in curves))
    labels = list(dict.fromkeys(label(curve.cell) for curve in curves))
    colours = {name: _COLOURS[i % len(_COLOURS)] for i, name in enumerate(labels)}
    rows, columns = (len(algos), len(envs)) if len(envs) > 1 else (1, len(algos))
    figure = Figure(figsize=(max(8, 2.5 * columns), 2.5 * rows + 1), layout="constrained")
    plots = figure.subplots(rows, columns, squeeze=False).reshape(len(algos), len(envs))
    for curve in curves:
        cell, colour = curve.cell, colours[label(curve.cell)]
        plot = plots[algos.index(cell.algo), envs.index(cell.env)]
        plot.plot(lambdas, claims.mean_scores(curve.table), color=colour)
        plot.plot(lambdas, curve.table.T, ".", color=colour, alpha=0.35)
        best = np.array([claims.peak(curve.table, lambdas)])
        plot.plot(best, claims.smoothed(curve.table, lambdas, best), "*", color=colour, ms=13)
        predicted = [
            stats.estimate(np.array(v, dtype=np.float64)).mean
            for v in (curve.predicted, curve.predicted_scores)
        ]
        if None not in predicted:
            plot.plot(*predicted, "D", color=colour, markerfacecolor="white", zorder=4)
        if cell in references:
            height = 0.03 + 0.05 * labels.index(label(cell))
            place = plot.get_xaxis_transform()
            plot.plot(references[cell].best_lambda, height, "^", color=colour, transform=place)
        plot.set_title(f"{cell.env}, {cell.algo.upper()}", fontsize=10, parse_math=False)
        plot.set_xlabel("λ")
        plot.spines[["top", "right"]].set_visible(False)
        plot.margins(y=0.2)
    figure.supylabel("Return", fontsize=10)
    marks = {".": "one replicate", "*": "searched λ*", "D": "predicted λ*"}
    if any(curve.cell in references for curve in curves):
        marks["^"] = f"λ* in {reference_label}"
    handles = [Line2D([], [], color=colour, label=name) for name, colour in colours.items()]
    for marker, name in marks.items():
        face = "white" if marker == "D" else INK
        handles.append(Line2D([], [], color=INK, marker=marker, ls="", mfc=face, label=name))
    legend = figure.legend(
        handles=handles, loc="outside upper center", ncols=max(4, columns), frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure

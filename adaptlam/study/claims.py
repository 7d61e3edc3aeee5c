"""The paper's three claims and the predictor's regret, as statistics of a study's curves."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import binomtest

from adaptlam.scoring import stats
from adaptlam.study.findings import Findings, ReturnCurve
from adaptlam.study.plan import Cell

TRIVIAL = (0.0, 0.5, 1.0)


def mean_scores(table: np.ndarray) -> np.ndarray:
    """By λ, over the replicates that have a score; −inf where none has."""
    means = (stats.estimate(column).mean for column in table.T)
    return np.array([-np.inf if mean is None else mean for mean in means])


def best_lambdas(table: np.ndarray, lambdas: Sequence[float]) -> np.ndarray:
    """Every λ that has the highest mean of `[replicates, λ]`."""
    means = mean_scores(table)
    return np.array(lambdas)[np.isclose(means, means.max())]


def interior_share(findings: Findings) -> tuple[int, int, tuple[float, float]]:
    """In how many cells of how many no trivial λ is best, and Wilson's interval for that share."""
    hits = sum(
        not np.isin(best_lambdas(curve.table, findings.lambdas), TRIVIAL).any()
        for curve in findings.curves
    )
    interval = binomtest(hits, len(findings.curves)).proportion_ci(stats.LEVEL, "wilson")
    return hits, len(findings.curves), (float(interval.low), float(interval.high))


def held_out_best(curve: ReturnCurve, among: np.ndarray) -> np.ndarray:
    """Each replicate's score at the λ that the other replicates favour, of those marked `among`.

    The best mean itself would be flattered by having been picked.
    """
    table = curve.table[:, among]
    if len(table) < 2 or not among.any():
        return np.full(len(table), np.nan)
    picks = [mean_scores(np.delete(table, r, axis=0)).argmax() for r in range(len(table))]
    return table[np.arange(len(table)), picks]


def interior_gain(findings: Findings) -> stats.Mean:
    """What the best of the other λ gains over the best of 0, 0.5 and 1, across cells."""
    trivial = np.isin(findings.lambdas, TRIVIAL)
    return _across_cells(findings, lambda c: held_out_best(c, ~trivial) - held_out_best(c, trivial))


def shift(findings: Findings, axis: str, predicted: bool) -> tuple[stats.Mean, int]:
    """How λ* moves from the first value of `axis` to the last, replicate by replicate.

    Sources run from far to near, and target sizes from small to large.
    """

    def by_replicate(curve: ReturnCurve) -> np.ndarray:
        if predicted:
            return np.array(curve.predicted, dtype=np.float64)
        return np.array([best_lambdas(row[None], findings.lambdas).mean() for row in curve.table])

    moves = [
        move
        for series in along(findings, axis)
        if len(series) > 1
        for move in by_replicate(series[-1]) - by_replicate(series[0])
    ]
    return stats.estimate(moves), len(moves)


def along(findings: Findings, axis: str) -> list[list[ReturnCurve]]:
    """The curves that differ only in `axis`, "source" or "target_size", each group in order."""
    groups: dict[Cell, list[ReturnCurve]] = {}
    for curve in findings.curves:
        cell = curve.cell
        rest = replace(cell, source="") if axis == "source" else replace(cell, target_size=0)
        groups.setdefault(rest, []).append(curve)
    order = findings.sources.index
    return [
        sorted(group, key=lambda curve: (order(curve.cell.source), curve.cell.target_size))
        for group in groups.values()
    ]


def regrets(findings: Findings) -> dict[str, stats.Mean]:
    """Return lost against each cell's best λ, across cells."""

    def against_best(scores: Callable[[ReturnCurve], np.ndarray]) -> stats.Mean:
        return _across_cells(
            findings, lambda c: c.table[:, mean_scores(c.table).argmax()] - scores(c)
        )

    def fixed(column: int) -> stats.Mean:
        return against_best(lambda curve: curve.table[:, column])

    everything = np.ones(len(findings.lambdas), dtype=bool)
    return {
        "predicted λ*": against_best(lambda c: np.array(c.predicted_scores, dtype=np.float64)),
        "searched on the other replicates": against_best(lambda c: held_out_best(c, everything)),
    } | {f"λ = {lam:g}": fixed(i) for i, lam in enumerate(findings.lambdas) if lam in TRIVIAL}


def _across_cells(
    findings: Findings, per_replicate: Callable[[ReturnCurve], np.ndarray]
) -> stats.Mean:
    means = [stats.estimate(per_replicate(curve)).mean for curve in findings.curves]
    return stats.estimate([np.nan if mean is None else mean for mean in means])

"""The paper's five claims and the predictor's regret, as statistics of a study's curves.

Curves of one environment and replicate share their data, so they count as one observation.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptlam.scoring import stats
from adaptlam.study.findings import Findings, ReturnCurve
from adaptlam.study.plan import Cell

TRIVIAL = (0.0, 0.5, 1.0)
FINE = np.linspace(0, 1, 101)
SOURCE, SIZE = "source", "target_size"

Measure = Callable[[ReturnCurve], np.ndarray]
"""A figure for each replicate."""


class Claim(NamedTuple):
    words: str
    statistic: str
    found: stats.Mean
    sign: int = 1
    """Of the statistic, if the claim holds."""

    @property
    def verdict(self) -> str:
        if stats.includes_zero(self.found) is not False:
            return "not shown"
        assert self.found.mean
        return "holds" if self.sign * self.found.mean > 0 else "fails"


def mean_scores(table: np.ndarray) -> np.ndarray:
    """By λ, over the replicates that have a score; NaN where none has."""
    return np.array([stats.estimate(column).mean for column in table.T], dtype=np.float64)


def smoothed(table: np.ndarray, lambdas: Sequence[float], at: np.ndarray) -> np.ndarray:
    """The parabola through the scores `[replicates, λ]`, as the paper's bound is one in λ."""
    means = mean_scores(table)
    x, y = (np.array(values)[np.isfinite(means)] for values in (lambdas, means))
    if not len(x):
        return np.full(len(at), np.nan)
    return np.polyval(np.polyfit(x, y, min(2, len(x) - 1)), at)


def peak(table: np.ndarray, lambdas: Sequence[float]) -> float:
    """λ*: where the parabola is highest, among the λ tried. The middle of a level one."""
    at = FINE[(min(lambdas) - 0.005 <= FINE) & (max(lambdas) + 0.005 >= FINE)]
    heights = smoothed(table, lambdas, at)
    top = at[np.isclose(heights, heights.max(), rtol=1e-9, atol=1e-12)]
    return float(top.mean()) if len(top) else np.nan


def held_out_best(curve: ReturnCurve, lambdas: Sequence[float], among: np.ndarray) -> np.ndarray:
    """Each replicate's score at the λ that the other replicates favour, of those marked `among`.

    The best mean itself would be flattered by having been picked.
    """
    table, at = curve.table, np.array(lambdas)[among]
    if len(table) < 2 or not among.any():
        return np.full(len(table), np.nan)
    others = (np.delete(table, r, axis=0) for r in range(len(table)))
    picks = [smoothed(rest, lambdas, at).argmax() for rest in others]
    return table[:, among][np.arange(len(table)), picks]


def of_the_paper(findings: Findings) -> list[Claim]:
    lambdas = findings.lambdas

    def peaks(curve: ReturnCurve) -> np.ndarray:
        return np.array([peak(row[None], lambdas) for row in curve.table])

    def level(curve: ReturnCurve) -> np.ndarray:
        return mean_scores(curve.table.T)

    return [
        Claim(
            "λ* is not 0, 0.5 or 1",
            "Return gained by another λ",
            _gain(findings, ~np.isin(lambdas, TRIVIAL)),
        ),
        Claim("λ* rises as the source nears", "Change in λ*", shift(findings, SOURCE, peaks)),
        Claim("λ* falls as N grows", "Change in λ*", shift(findings, SIZE, peaks), -1),
        Claim(
            "Return rises as the source nears", "Change in return", shift(findings, SOURCE, level)
        ),
        Claim("Return rises as N grows", "Change in return", shift(findings, SIZE, level)),
    ]


def further(findings: Findings) -> list[Claim]:
    """A parabola's peak follows the two ends, so the claims on λ* are put to the mixes alone."""
    lambdas = np.array(findings.lambdas)
    mixed = (lambdas > 0) & (lambdas < 1)

    def slope(curve: ReturnCurve) -> np.ndarray:
        if mixed.sum() < 2:
            return np.full(len(curve.table), np.nan)
        apart = lambdas[mixed] - lambdas[mixed].mean()
        return curve.table[:, mixed] @ apart / (apart @ apart)

    def predicted(curve: ReturnCurve) -> np.ndarray:
        return np.array(curve.predicted, dtype=np.float64)

    def over_half(curve: ReturnCurve) -> np.ndarray:
        return _predicted_scores(curve) - mean_scores(curve.table[:, lambdas == 0.5].T)

    tilt, moved = "Change in the slope of return against λ", "Change in predicted λ*"
    return [
        Claim("A mix beats either dataset alone", "Return gained", _gain(findings, mixed)),
        Claim(
            "Among mixes, a nearer source favours a higher λ", tilt, shift(findings, SOURCE, slope)
        ),
        Claim("Among mixes, a larger N favours a lower λ", tilt, shift(findings, SIZE, slope), -1),
        Claim(
            "The prediction rises as the source nears", moved, shift(findings, SOURCE, predicted)
        ),
        Claim("The prediction falls as N grows", moved, shift(findings, SIZE, predicted), -1),
        Claim("The prediction beats λ = 0.5", "Return gained", _over_cells(findings, over_half)),
    ]


def regrets(findings: Findings) -> dict[str, stats.Mean]:
    """Return lost against the λ that the other replicates favour."""
    lambdas = findings.lambdas

    def lost(scores: Measure) -> stats.Mean:
        every = np.ones(len(lambdas), dtype=bool)
        return _over_cells(findings, lambda c: held_out_best(c, lambdas, every) - scores(c))

    def fixed(column: int) -> stats.Mean:
        return lost(lambda curve: curve.table[:, column])

    usual = {f"λ = {lam:g}": fixed(i) for i, lam in enumerate(lambdas) if lam in TRIVIAL}
    return {"predicted λ*": lost(_predicted_scores)} | usual


def shift(findings: Findings, axis: str, measure: Measure) -> stats.Mean:
    """From the farthest source to the nearest, or from the smallest target to the largest."""
    series = (curves for curves in _along(findings, axis) if len(curves) > 1)
    return _pooled((last.cell, measure(last) - measure(first)) for first, *_, last in series)


def _along(findings: Findings, axis: str) -> list[list[ReturnCurve]]:
    """The curves that differ only in `axis`, each group in order."""
    groups: dict[Cell, list[ReturnCurve]] = {}
    for curve in findings.curves:
        cell = curve.cell
        rest = replace(cell, source="") if axis == SOURCE else replace(cell, target_size=0)
        groups.setdefault(rest, []).append(curve)
    order = findings.sources.index
    return [
        sorted(group, key=lambda curve: (order(curve.cell.source), curve.cell.target_size))
        for group in groups.values()
    ]


def _gain(findings: Findings, among: np.ndarray) -> stats.Mean:
    """Of the best of these λ over the best of the others."""
    at = findings.lambdas
    return _over_cells(
        findings, lambda c: held_out_best(c, at, among) - held_out_best(c, at, ~among)
    )


def _predicted_scores(curve: ReturnCurve) -> np.ndarray:
    return np.array(curve.predicted_scores, dtype=np.float64)


def _over_cells(findings: Findings, measure: Measure) -> stats.Mean:
    return _pooled((curve.cell, measure(curve)) for curve in findings.curves)


def _pooled(figures: Iterable[tuple[Cell, np.ndarray]]) -> stats.Mean:
    by_env: dict[str, list[np.ndarray]] = {}
    for cell, by_replicate in figures:
        by_env.setdefault(cell.env, []).append(by_replicate)
    return stats.estimate([mean_scores(np.array(rows)) for rows in by_env.values()])

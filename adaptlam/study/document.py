"""study.md: the paper's Tables 1 to 4 and Figures 2 to 4, from a study's own results."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from adaptlam import files
from adaptlam.report.wording import number, span, weight
from adaptlam.scoring import stats
from adaptlam.study import claims, figures
from adaptlam.study.findings import Findings, ReturnCurve
from adaptlam.study.plan import Cell, Reference

NAME = "study.md"


def _by_source(cell: Cell) -> str:
    return f"source {cell.source}"


def _by_size(cell: Cell) -> str:
    return f"N = {cell.target_size:,}"


class Document:
    def __init__(self, findings: Findings, label: str, references: dict[Cell, Reference]) -> None:
        self._findings, self._label, self._references = findings, label, references
        curves, order = findings.curves, findings.sources.index
        smallest = min(curve.cell.target_size for curve in curves)
        nearest = max((curve.cell.source for curve in curves), key=order)
        # As in the paper, the source varies at the smallest N, and N at the nearest source.
        self._gaps = sorted(
            (c for c in curves if c.cell.target_size == smallest),
            key=lambda c: order(c.cell.source),
        )
        self._sizes = sorted(
            (c for c in curves if c.cell.source == nearest), key=lambda c: c.cell.target_size
        )
        self._at_size, self._at_source = f"N = {smallest:,}", f"source {_text(nearest)}"

    def write(self, folder: Path) -> Path:
        findings = self._findings
        lambdas = ", ".join(map(weight, findings.lambdas))
        beside = f" Values in brackets are from {_text(self._label)}." if self._references else ""
        spread = f"Mean ± standard deviation over λ of the mean return.{beside}"
        optimum = f"The peak of a parabola through the returns / the mean predicted λ*.{beside}"
        parts = [
            f"# {_text(findings.name)}",
            f"λ ∈ {{{lambdas}}}, with {len(findings.curves[0].scores)} replicates, each with "
            f"its own target dataset and seed. Training, predicting and scoring took "
            f"{findings.cost.gradient_steps:,} gradient steps and "
            f"{findings.cost.cpu_seconds / 3600:.2f} CPU-hours. Intervals are 95%.",
            self.summary(),
            f"## Table 1: return by source, {self._at_size}\n\n{spread}",
            self._table(self._gaps, _by_source, self._spread),
            f"## Table 2: return by target size, {self._at_source}\n\n{spread}",
            self._table(self._sizes, _by_size, self._spread),
            f"## Table 3: λ* by source, {self._at_size}\n\n{optimum}",
            self._table(self._gaps, _by_source, self._optimum),
            f"## Table 4: λ* by target size, {self._at_source}\n\n{optimum}",
            self._table(self._sizes, _by_size, self._optimum),
            *self._figures(folder),
        ]
        if findings.failures:
            parts += ["## Left out", "\n".join(f"- {_text(line)}" for line in findings.failures)]
        files.write(folder / NAME, "\n\n".join(parts) + "\n")
        return folder / NAME

    def summary(self) -> str:
        findings, headings = self._findings, ["Statistic", "Value", "Interval", "Verdict"]
        regrets = ([name, *_figures(found)] for name, found in claims.regrets(findings).items())
        return "\n\n".join(
            [
                "## The paper's five claims",
                _markdown(["Claim", *headings], _verdicts(claims.of_the_paper(findings))),
                "## The mixes and the prediction",
                _markdown(["Claim", *headings], _verdicts(claims.further(findings))),
                "## Regret",
                "Return lost against the λ that did best on the other replicates.",
                _markdown(["Choice", "Regret", "Interval"], regrets),
            ]
        )

    def _spread(self, curve: ReturnCurve) -> str:
        means = claims.mean_scores(curve.table)
        means = means[np.isfinite(means)]
        if not len(means):
            return "diverged"
        scale, theirs = max(abs(means.mean()), 1), self._references.get(curve.cell)
        ours = f"{number(means.mean(), scale)} ± {number(means.std(), scale)}"
        return f"{ours} ({theirs.mean:.2f} ± {theirs.std:.2f})" if theirs else ours

    def _optimum(self, curve: ReturnCurve) -> str:
        searched = claims.peak(curve.table, self._findings.lambdas)
        (predicted,) = claims.mean_scores(np.array([curve.predicted], dtype=np.float64).T)
        ours = " / ".join("–" if np.isnan(lam) else weight(lam) for lam in (searched, predicted))
        theirs = self._references.get(curve.cell)
        return f"{ours} ({weight(theirs.best_lambda)})" if theirs else ours

    def _table(
        self,
        curves: Sequence[ReturnCurve],
        column: Callable[[Cell], str],
        entry: Callable[[ReturnCurve], str],
    ) -> str:
        headings = list(dict.fromkeys(column(curve.cell) for curve in curves))
        rows: dict[tuple[str, str], dict[str, str]] = {}
        for curve in curves:
            rows.setdefault((curve.cell.algo, curve.cell.env), {})[column(curve.cell)] = entry(
                curve
            )
        return _markdown(
            ["Environment", "Algorithm", *map(_text, headings)],
            (
                [_text(env), algo.upper(), *(entries.get(h, "–") for h in headings)]
                for (algo, env), entries in sorted(rows.items())
            ),
        )

    def _figures(self, folder: Path) -> Iterable[str]:
        farthest: dict[tuple[str, str], ReturnCurve] = {}
        for curve in self._gaps:
            farthest.setdefault((curve.cell.env, curve.cell.algo), curve)
        for index, title, curves, label in (
            (2, f"return against λ, {self._at_size}", list(farthest.values()), _by_source),
            (3, f"by source, {self._at_size}", _varied(self._gaps), _by_source),
            (4, f"by target size, {self._at_source}", _varied(self._sizes), _by_size),
        ):
            lambdas, name = self._findings.lambdas, f"figure{index}.png"
            figure = figures.panels(curves, lambdas, label, self._references, self._label)
            with files.atomic(folder / name) as temporary:
                figure.savefig(temporary, format="png", dpi=90)
            yield f"## Figure {index}: {title}\n\n![Return against λ]({name})"


def _varied(curves: list[ReturnCurve]) -> list[ReturnCurve]:
    """The curves that have others to be compared with in their panel, or else all."""
    panels = [(curve.cell.env, curve.cell.algo) for curve in curves]
    return [c for c, panel in zip(curves, panels, strict=True) if panels.count(panel) > 1] or curves


def _verdicts(found: Iterable[claims.Claim]) -> list[list[str]]:
    """Of the claims that the study's matrix can test."""
    tested = (claim for claim in found if claim.found.mean is not None)
    return [[c.words, c.statistic, *_figures(c.found), c.verdict] for c in tested]


def _figures(estimate: stats.Mean) -> list[str]:
    scale = max(abs(estimate.mean or 0), 1)
    return [number(estimate.mean, scale), span(estimate.interval, scale)]


def _markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(words: str) -> str:
    """A user's words, with nothing in them that Markdown would act on."""
    return re.sub(r"([\\`*_\[\]<>|&$])", r"\\\1", " ".join(words.split()))

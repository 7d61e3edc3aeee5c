"""A finished study's numbers: the content of its results.json."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from adaptlam.errors import RunError
from adaptlam.runs.results import Cost, Prediction
from adaptlam.study.plan import Cell, Plan
from adaptlam.study.work import Run, runs_of


class ReturnCurve(BaseModel):
    """One cell of the matrix. A score is None where training diverged."""

    cell: Cell
    scores: list[list[float | None]]
    """By replicate, then by λ."""
    predicted: list[float | None]
    """λ* by replicate."""
    predicted_scores: list[float | None]
    estimates: list[tuple[float, float, float] | None]
    """ς, ξ and β by replicate."""

    @property
    def table(self) -> np.ndarray:
        return np.array(self.scores, dtype=np.float64)


class Findings(BaseModel):
    name: str
    lambdas: tuple[float, ...]
    sources: list[str]
    """From the farthest to the nearest."""
    curves: list[ReturnCurve]
    cost: Cost
    failures: list[str]


def gather(plan: Plan, read: Callable[[str], Run | None]) -> Findings:
    curves, distinct, failures = [], {}, {}
    for cell in plan.cells():
        table = []
        for replicate in range(plan.replicates):
            runs = []
            for key, lam in runs_of(plan, cell, replicate).items():
                if (run := read(key)) is None:
                    raise RunError(f"The run {key} is missing. Repeat the command.")
                distinct[key] = run
                runs.append(run)
                if run.failure:
                    which = "the prediction" if lam is None else f"λ = {lam:g}"
                    failures[key] = f"{cell.algo} on {cell.env}, {which}: {run.failure}"
            table.append(runs)
        predictions = [runs[-1].prediction for runs in table]
        curves.append(
            ReturnCurve(
                cell=cell,
                scores=[[_short(run.score) for run in runs[:-1]] for runs in table],
                predicted=[_short(p.lam) if p else None for p in predictions],
                predicted_scores=[_short(runs[-1].score) for runs in table],
                estimates=[_estimates(p) if p else None for p in predictions],
            )
        )
    return Findings(
        name=plan.name,
        lambdas=plan.lambdas,
        sources=list(plan.sources),
        curves=curves,
        cost=sum((run.cost for run in distinct.values()), Cost()),
        failures=list(failures.values()),
    )


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.6g}")


def _estimates(found: Prediction) -> tuple[float, float, float]:
    varsigma, xi, beta = (float(f"{value:.4g}") for value in (found.varsigma, found.xi, found.beta))
    return varsigma, xi, beta

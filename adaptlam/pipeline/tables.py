"""Turning the history of trials into scores, regrets and costs."""

from collections.abc import Iterable, Sequence

import numpy as np

from adaptlam import stats
from adaptlam.errors import RunError
from adaptlam.results import Candidate, Cost, LearningCurve, Score, Searched
from tuners.history import History, Row


def total_cost(rows: Iterable[Row]) -> Cost:
    return sum((Cost.model_validate(row.cost) for row in rows), Cost())


def scores(rows: Sequence[Row], seeds: Sequence[int]) -> list[Score]:
    """Final rows as scores, each with its regret against the best of them."""
    by_seed = [row.details.get("seed_scores", {}) for row in rows]
    table = np.array([[found.get(str(seed), np.nan) for seed in seeds] for found in by_seed])
    found = []
    for row, values, regret in zip(rows, table, stats.regrets(table), strict=True):
        mean, interval = stats.estimate(values)
        found.append(
            Score(
                lam=row.value,
                score=mean,
                interval=interval,
                regret=regret.mean,
                regret_interval=regret.interval,
                tied_with_best=stats.includes_zero(regret),
                seed_scores=row.details.get("seed_scores", {}),
                diverged=row.details.get("diverged", {}),
            )
        )
    return found


def searched(history: History, tuner: str, seeds: Sequence[int]) -> Searched:
    if (best := history.best()) is None:
        raise RunError(f"No trial of the search succeeded. {first_failure(history)}")
    rows = sorted(history.final_rows(), key=lambda row: row.value)
    trials = tuple(scores(rows, seeds))
    return Searched(lam=best.value, tuner=tuner, trials=trials, cost=total_cost(history.rows))


def candidates(
    history: History,
    named: dict[str, float],
    seeds: Sequence[int],
    cost_of_choosing: dict[str, Cost],
) -> tuple[Candidate, ...]:
    """One row per name. Names that share a λ share its training."""
    final = {row.value: row for row in history.final_rows()}
    table = []
    for name, score in zip(
        named, scores([final[lam] for lam in named.values()], seeds), strict=True
    ):
        rows = [row for row in history.rows if row.value == score.lam]
        one_policy = Cost(
            gradient_steps=total_cost(rows).gradient_steps // len(seeds),
            cpu_seconds=sum(row.cost["training_seconds"] for row in rows) / len(seeds),
        )
        table.append(
            Candidate(
                **dict(score),
                name=name,
                seeds=tuple(seed for seed in seeds if seed not in score.diverged),
                lambda_error=abs(score.lam - named["searched"]) if "searched" in named else None,
                cost=cost_of_choosing.get(name, Cost()) + one_policy,
                curve=_curve([row.details for row in rows if "losses" in row.details]),
            )
        )
    return tuple(table)


def _curve(points: list[dict]) -> LearningCurve:
    return LearningCurve(
        steps=tuple(point["step"] for point in points),
        returns=tuple(point["return"] for point in points),
        losses={name: tuple(p["losses"][name] for p in points) for name in points[0]["losses"]},
    )


def first_failure(history: History) -> str:
    for row in history.final_rows():
        if row.error:
            return f"At λ = {row.value:.3g}: {row.error}. Mend that and repeat the command."
        for reason in row.details["diverged"].values():
            return f"Training diverged at λ = {row.value:.3g}: {reason}. Lower --learning-rate."
    return "The environment gave no finite return."


def failures(history: History, stage: str) -> list[str]:
    """A warning for each λ that lost a seed or failed altogether."""
    notes = []
    for row in history.final_rows():
        if row.error:
            notes.append(f"{stage}, λ = {row.value:.3g} failed and was left out: {row.error}.")
        elif diverged := row.details["diverged"]:
            notes.append(
                f"{stage}, λ = {row.value:.3g} diverged on seed {', '.join(diverged)}, which was "
                f"left out: {next(iter(diverged.values()))}."
            )
    return notes

"""Turning the history of trials into scores, regrets and costs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from adaptlam.errors import RunError
from adaptlam.jobs import schedules
from adaptlam.runs.results import Candidate, Cost, Generation, LearningCurve, Score, Searched
from adaptlam.scoring import stats
from adaptlam.settings.spec import Spec
from tuners.history import History, Row
from tuners.strategy import Proposal


def total_cost(rows: Iterable[Row]) -> Cost:
    return sum((Cost.model_validate(row.cost) for row in rows), Cost())


def scores(rows: Sequence[Row], seeds: Sequence[int]) -> list[Score]:
    """Final rows as scores, each with its regret against the best of them."""
    by_seed: list[dict] = [
        {} if row.stopped else row.details.get("seed_scores", {}) for row in rows
    ]
    table = np.array([[found.get(str(seed), np.nan) for seed in seeds] for found in by_seed])
    found = []
    for row, own, values, regret in zip(rows, by_seed, table, stats.regrets(table), strict=True):
        (mean, interval), schedule = stats.estimate(values), row.details.get("schedule")
        found.append(
            Score(
                lam=schedules.mean_lambda(schedule, row.details["step"]) if schedule else row.value,
                schedule=schedule,
                settings=schedules.overrides(row.settings),
                episodes=row.details.get("episodes", 0),
                stopped_at=row.details["step"] if row.stopped else None,
                score=mean,
                interval=interval,
                regret=regret.mean,
                regret_interval=regret.interval,
                tied_with_best=stats.includes_zero(regret),
                seed_scores=own,
                diverged=row.details.get("diverged", {}),
            )
        )
    return found


def searched(history: History, spec: Spec) -> Searched:
    if (best := history.best()) is None:
        raise RunError(f"No trial of the search succeeded. {first_failure(history)}")
    # Not in the order of the trials, which an interruption changes.
    rows = sorted(history.final_rows(), key=lambda row: row.value)
    place = rows.index(best)
    if spec.population:
        rows = [_with_schedule(history, row) for row in rows]
    trials = scores(rows, spec.training_seeds)
    return Searched(
        lam=trials[place].lam,
        schedule=trials[place].schedule,
        settings=trials[place].settings,
        tuner=spec.tuner,
        warm_start=spec.warm_start,
        trials=tuple(sorted(trials, key=lambda trial: trial.lam)),
        lineage=_lineage(history, best) if spec.population else (),
        cost=total_cost(history.rows),
    )


def _with_schedule(history: History, last: Row) -> Row:
    line = history.lineage(last)
    starts = [0, *(row.details["step"] for row in line)]
    schedule = schedules.without_repeats([(starts[i], row.value) for i, row in enumerate(line)])
    return replace(last, details=last.details | {"schedule": schedule})


def _lineage(history: History, winner: Row) -> tuple[Generation, ...]:
    ancestors = history.lineage(winner)
    ends = [0, *(row.details["step"] for row in ancestors)]
    return tuple(
        Generation(
            member=row.trial,
            start=ends[row.round - 1],
            end=ends[row.round],
            lam=row.value,
            score=row.score,
            parent=row.parent,
            ancestor=row is ancestors[row.round - 1],
        )
        for row in sorted(history.rows, key=lambda row: (row.round, row.trial))
    )


def candidates(
    history: History,
    named: dict[str, Proposal],
    seeds: Sequence[int],
    cost_of_choosing: dict[str, Cost],
) -> tuple[Candidate, ...]:
    """One row per name. Names that share a choice share its training."""
    trained = {
        name: [row for row in history.rows if Proposal([row.value], row.settings) == choice]
        for name, choice in named.items()
    }
    found = dict(zip(named, scores([rows[-1] for rows in trained.values()], seeds), strict=True))
    table = []
    for name, rows in trained.items():
        score, reference = found[name], found.get("searched")
        comparable = reference and not (reference.schedule or score.schedule)
        one_policy = Cost(
            gradient_steps=rows[-1].details["step"],
            cpu_seconds=sum(row.cost["training_seconds"] for row in rows) / len(seeds),
        )
        table.append(
            Candidate(
                **dict(score),
                name=name,
                seeds=tuple(seed for seed in seeds if seed not in score.diverged),
                policy_name=schedules.policy_name(rows[-1].value, rows[-1].settings),
                lambda_error=abs(score.lam - reference.lam) if reference and comparable else None,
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
    return "No policy got a finite score."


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

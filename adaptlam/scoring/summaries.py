"""Turning a stage's trials into scores, regrets and costs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from adaptlam.errors import RunError
from adaptlam.runs.results import (
    ComparisonRow,
    Cost,
    Generation,
    LearningCurve,
    ScoreSummary,
    Searched,
)
from adaptlam.runs.trials import (
    TrialRow,
    Trials,
    candidate_of,
    round_of,
    total_cost,
)
from adaptlam.scoring import stats
from adaptlam.settings.candidate import (
    PLAIN,
    Candidate,
    Contender,
    Rule,
    mean_lambda,
    without_repeats,
)
from adaptlam.settings.groups import SearchSettings

S = TypeVar("S", bound=ScoreSummary)


def summaries(rows: Sequence[TrialRow], seeds: Sequence[int]) -> tuple[ScoreSummary, ...]:
    """Final rows over their seeds, each with its regret against the best of them."""
    by_seed = [
        {} if row.stopped else {seed: s.value for seed, s in round_of(row).scores.items()}
        for row in rows
    ]
    found = []
    for row, own in zip(rows, by_seed, strict=True):
        mean, interval = stats.estimate([own.get(seed, np.nan) for seed in seeds])
        candidate, last = candidate_of(row.point), round_of(row)
        found.append(
            ScoreSummary(
                lam=mean_lambda(last.schedule, last.step) if last.schedule else candidate.lam,
                method=candidate.method,
                shares=candidate.shares,
                schedule=last.schedule,
                settings=candidate.settings,
                episodes=max((score.episodes for score in last.scores.values()), default=0),
                stopped_at=last.step if row.stopped else None,
                score=mean,
                interval=interval,
                seed_scores=own,
                diverged=last.diverged,
            )
        )
    return with_regrets(found)


def with_regrets(rows: Sequence[S]) -> tuple[S, ...]:
    """Each against the best of them, seed by seed."""
    seeds = sorted({seed for row in rows for seed in row.seed_scores}) or [0]
    table = np.array([[row.seed_scores.get(seed, np.nan) for seed in seeds] for row in rows])
    found, most_seeds = [], max(len(row.seed_scores) for row in rows)
    for row, regret in zip(rows, stats.regrets(table), strict=True):
        tied = stats.includes_zero(regret)
        if 0 < len(row.seed_scores) < most_seeds:
            # It is behind the best by the seeds that it lost, however well the others did.
            regret, tied = stats.Mean(None, None), False
        own = {"regret": regret.mean, "regret_interval": regret.interval, "tied_with_best": tied}
        found.append(row.model_copy(update=own))
    return tuple(found)


def comparison(
    trials: Trials,
    contenders: Sequence[Contender],
    seeds: Sequence[int],
    choosing: Mapping[Rule, Cost],
) -> tuple[ComparisonRow, ...]:
    """A row for each contender, which bears the cost of `choosing` by its rule.

    Contenders with the same candidate share its training.
    """
    by_id: dict[str, list[TrialRow]] = {}
    for row in trials.rows:
        by_id.setdefault(candidate_of(row.point).id, []).append(row)
    last_rows = [by_id[contender.candidate.id][-1] for contender in contenders]
    found = list(zip(contenders, summaries(last_rows, seeds), strict=True))
    table = []
    for (name, rule, candidate), summary in found:
        reference = next((other for each, other in found if each.rule == Rule.SEARCHED), None)
        # A λ means something else after another method, and a schedule's mean is no λ*.
        if reference and (
            reference.schedule or summary.schedule or reference.method != summary.method
        ):
            reference = None
        rounds = [round_of(row) for row in by_id[candidate.id]]
        one_policy = Cost(
            gradient_steps=rounds[-1].step,
            cpu_seconds=sum(each.training.cpu_seconds for each in rounds) / len(seeds),
        )
        table.append(
            ComparisonRow(
                **dict(summary),
                name=name,
                rule=rule,
                algo=candidate.algo,
                seeds=tuple(seed for seed in seeds if seed not in summary.diverged),
                policy_name=candidate.policy_name,
                lambda_error=abs(summary.lam - reference.lam) if reference else None,
                cost=choosing.get(rule, Cost()) + one_policy,
                curve=_curve(by_id[candidate.id]),
            )
        )
    return tuple(table)


def _curve(rows: list[TrialRow]) -> LearningCurve:
    points = {each.step: each.curve for each in map(round_of, rows) if each.curve}
    names = dict.fromkeys(name for point in points.values() for name in point.losses)
    return LearningCurve(
        steps=tuple(points),
        returns=tuple(point.mean_return for point in points.values()),
        losses={name: tuple(point.losses.get(name) for point in points.values()) for name in names},
    )


def described(row: TrialRow) -> str:
    """Its candidate, for a message."""
    candidate = candidate_of(row.point)
    method = "" if candidate.method == PLAIN else f" ({candidate.method})"
    learner = f"{candidate.algo} with " if candidate.algo else ""
    return f"{learner}λ = {candidate.lam:.3g}{method}"


def first_failure(trials: Trials) -> str:
    for row in trials.final_rows():
        if row.error:
            return f"At {described(row)}: {row.error}. Mend that and repeat the command."
        for reason in round_of(row).diverged.values():
            return f"Training diverged at {described(row)}: {reason}. Lower --learning-rate."
    return "No policy got a finite score."


def failures(trials: Trials, stage: str) -> list[str]:
    """A warning for each candidate that lost a seed, failed altogether or stayed a clone."""
    notes = []
    for row in trials.final_rows():
        if row.error:
            notes.append(f"{stage}, {described(row)} failed and was left out: {row.error}.")
        elif diverged := round_of(row).diverged:
            notes.append(
                f"{stage}, {described(row)} diverged on seed {', '.join(map(str, diverged))}, "
                f"so it ranks below those that did not: {next(iter(diverged.values()))}."
            )
        elif remarks := round_of(row).remarks:
            seeds, why = ", ".join(map(str, remarks)), next(iter(remarks.values()))
            notes.append(f"{stage}, for {described(row)} on seed {seeds}, {why}.")
    return notes


def searched(
    trials: Trials, settings: SearchSettings, seeds: Sequence[int]
) -> tuple[Candidate, Searched]:
    """The candidate that won a search, and the search's summary."""
    if (best := trials.best()) is None:
        raise RunError(f"No trial of the search succeeded. {first_failure(trials)}")
    # Not in the order of the trials, which an interruption changes.
    rows = sorted(trials.final_rows(), key=lambda row: row.point.value)
    place = rows.index(best)
    if settings.population:
        rows = [_with_schedule(trials, row) for row in rows]
    tried = summaries(rows, seeds)
    top, winner = tried[place], candidate_of(best.point)
    if top.schedule:
        winner = replace(winner, lam=top.schedule[0][1], schedule=top.schedule)
    return winner, Searched(
        lam=top.lam,
        method=top.method,
        shares=top.shares,
        schedule=top.schedule,
        settings=top.settings,
        tuner=settings.tuner,
        warm_start=settings.warm_start,
        trials=tuple(sorted(tried, key=lambda trial: trial.lam)),
        lineage=_lineage(trials, best) if settings.population else (),
        cost=total_cost(trials.rows),
    )


def _with_schedule(trials: Trials, last: TrialRow) -> TrialRow:
    line = trials.lineage(last)
    starts = [0, *(round_of(row).step for row in line)]
    schedule = without_repeats([(starts[i], r.point.value) for i, r in enumerate(line)])
    return replace(last, details=round_of(last).model_copy(update={"schedule": schedule}))


def _lineage(trials: Trials, winner: TrialRow) -> tuple[Generation, ...]:
    ancestors = trials.lineage(winner)
    ends = [0, *(round_of(row).step for row in ancestors)]
    return tuple(
        Generation(
            member=row.trial,
            start=ends[row.round - 1],
            end=ends[row.round],
            lam=row.point.value,
            score=row.score,
            parent=row.parent,
            ancestor=row is ancestors[row.round - 1],
        )
        for row in sorted(trials.rows, key=lambda row: (row.round, row.trial))
    )

"""The record of a stage that trains: what each candidate did in each round of its trial."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from adaptlam.runs.results import Cost, Record, Score
from adaptlam.settings.candidate import ACTOR_LAM, PLAIN, Candidate, Schedule
from tuners.history import History, Point, Row

_SHARE = "share_"


class CurvePoint(Record):
    """Means over the seeds that have not diverged."""

    mean_return: float | None
    losses: dict[str, float | None]


class Round(Record):
    """One candidate's round, on all its seeds."""

    step: int
    """Reached at the round's end."""
    cost: Cost = Cost()
    """Of training and scoring."""
    training: Cost = Cost()
    """Of training alone."""
    curve: CurvePoint | None = None
    scores: dict[int, Score] = Field(default_factory=dict)
    """By seed, in the rounds that are scored."""
    diverged: dict[int, str] = Field(default_factory=dict)
    """The reason, by seed, in the rounds that are scored."""
    remarks: dict[int, str] = Field(default_factory=dict)
    """By seed, why the model learner has left a policy as the clone."""
    schedule: Schedule | None = None
    """The λ so far, where it moves."""
    raced: bool = False
    """The scores include the episodes of successive halving."""


TrialRow = Row[Round]
Trials = History[Round]


class TrialLog(Record):
    """`Trials` as they are stored."""

    rows: list[TrialRow]


class TrialPoints(Record):
    """What a checkpoint was training."""

    points: list[Point]


def round_of(row: TrialRow) -> Round:
    """An empty one for a round that raised."""
    return row.details or Round(step=0)


def total_cost(rows: Iterable[TrialRow]) -> Cost:
    return sum((round_of(row).cost for row in rows), Cost())


def point_of(candidate: Candidate, name_method: bool = False) -> Point:
    """A candidate as the tuners see it: λ, and flat settings.

    The plain method is left out, unless `name_method` says that the search ranges over methods.
    """
    settings: dict[str, Any] = dict(candidate.settings)
    settings |= {share_name(k): share for k, share in enumerate(candidate.shares)}
    if name_method or candidate.method != PLAIN:
        settings["method"] = candidate.method
    if candidate.schedule:
        settings["schedule"] = [list(leg) for leg in candidate.schedule]
    if candidate.adaptive:
        settings["adaptive"] = True
    if candidate.algo:
        settings["algo"] = candidate.algo
    return Point(candidate.lam, settings)


def candidate_of(point: Point) -> Candidate:
    """The inverse of `point_of`. A tuner draws each share by itself, so they are scaled here."""
    rest = dict(point.settings)
    count = sum(name.startswith(_SHARE) for name in rest)
    shares = [rest.pop(share_name(k)) for k in range(count)]
    if shares and abs((total := sum(shares)) - 1) > 1e-6:
        shares = [share / total if total else 1 / count for share in shares]
    return Candidate(
        lam=point.value,
        method=rest.pop("method", PLAIN),
        shares=tuple(shares),
        schedule=tuple((step, lam) for step, lam in rest.pop("schedule", ())) or None,
        adaptive=rest.pop("adaptive", False),
        actor_lam=rest.pop(ACTOR_LAM, None),
        algo=rest.pop("algo", None),
        overrides=rest,
    )


def share_name(source: int) -> str:
    """Of the setting that holds this source's share, counting sources from 0."""
    return f"{_SHARE}{source + 1}"

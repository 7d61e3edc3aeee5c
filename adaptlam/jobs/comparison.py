"""The stage that trains named candidates side by side, on the same seeds and episodes."""

from typing import NamedTuple

from adaptlam.jobs import tables
from adaptlam.jobs.context import Context
from adaptlam.jobs.racing import race_in_env
from adaptlam.jobs.trials import train_candidates
from adaptlam.runs import rundir
from adaptlam.runs.results import ComparisonRow, Cost, Prediction, Searched
from adaptlam.runs.trials import total_cost
from adaptlam.settings.candidate import PLAIN, Candidate

_PREDICTED = ("predicted", "calibrated", "recommended")


class Comparison(NamedTuple):
    candidates: dict[str, Candidate]
    """By the names of their rows."""
    rows: tuple[ComparisonRow, ...]
    cost: Cost
    warnings: list[str]
    recommended: str | None
    """The name of the row that the prediction recommends."""


def compare(
    job: Context,
    title: str,
    candidates: dict[str, Candidate],
    seeds: tuple[int, ...],
    predicted: Prediction | None,
    searched: Searched | None = None,
) -> Comparison:
    """Train and score the candidates. A row bears the cost of choosing its candidate."""
    scoring = job.scoring.for_stage("comparison", seeds, job.models)
    trials = train_candidates(job, title, rundir.TRAINING, scoring, [*candidates.values()], seeds)
    trials = race_in_env(job, rundir.TRAINING, trials, scoring.race_episodes)
    predicting = predicted.cost if predicted else Cost()
    choosing = {n: predicting for n in candidates if n.startswith(_PREDICTED)}
    if searched:
        choosing["searched"] = searched.cost + predicting if searched.warm_start else searched.cost
    rows = tables.comparison(trials, candidates, seeds, choosing)
    warnings = tables.failures(trials, "In training")
    return Comparison(
        candidates, rows, total_cost(trials.rows), warnings, _recommended(candidates, predicted)
    )


def _recommended(candidates: dict[str, Candidate], predicted: Prediction | None) -> str | None:
    if predicted is None:
        return None
    wanted = (
        predicted.recommended.candidate() if predicted.recommended else predicted.candidate(PLAIN)
    )
    # Corollary 2's row or the search's may be the very same candidate.
    names = sorted(candidates, key=lambda name: not name.startswith(_PREDICTED[1:]))
    return next((name for name in names if candidates[name].id == wanted.id), None)


def row_name(choice: str, method: str) -> str:
    """Tells apart the rows in which one way to choose λ is applied after different methods."""
    return choice if method == PLAIN else f"{choice}, {method}"

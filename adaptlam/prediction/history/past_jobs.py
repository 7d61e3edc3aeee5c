"""How a job uses the history: calibrating its prediction, and leaving its own entry."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.errors import printable
from adaptlam.prediction.history import calibration, entries
from adaptlam.prediction.history.entries import AfterCorrecting, Entry, Estimates, JobFeatures
from adaptlam.runs.results import (
    Calibration,
    HistoryUsed,
    MixPrediction,
    Prediction,
    Result,
    ScoreSummary,
)
from adaptlam.settings.candidate import CORRECTED, PLAIN, Candidate
from adaptlam.settings.groups import LearnerSettings, PredictorSettings


@dataclass(frozen=True)
class Past:
    origin: str
    entries: list[Entry]


def estimates_of(prediction: MixPrediction) -> Estimates:
    """By the default estimator, whichever the job chose."""
    usual = prediction.alternatives[0]
    return Estimates(
        varsigma=usual.varsigma,
        xi=usual.xi,
        beta=usual.beta,
        overlap=prediction.overlap,
        shortfall_lambda=prediction.shortfall_lambda,
    )


def features_of(
    pair: Pair, settings: LearnerSettings, prediction: MixPrediction | None
) -> JobFeatures:
    return JobFeatures(
        algo=settings.algo,
        observation_kind=pair.layout.observation_kind,
        observation_size=pair.layout.states or math.prod(pair.layout.observation_shape),
        action_kind=pair.layout.action_kind,
        action_size=pair.layout.action_size,
        target_transitions=len(pair.target),
        source_transitions=len(pair.source),
        estimates=estimates_of(prediction) if prediction else None,
    )


def calibrate(
    prediction: Prediction, pair: Pair, settings: PredictorSettings, past: Past
) -> Prediction:
    """Calibrate λ for each state of the source, from past jobs with their source in that state."""
    found: dict[str, object] = {"calibrated": _calibration(prediction, PLAIN, pair, settings, past)}
    if after := prediction.corrected:
        own = _calibration(after, CORRECTED, pair, settings, past)
        found["corrected"] = after.model_copy(update={"calibrated": own})
    return prediction.model_copy(update=found)


def _calibration(
    prediction: MixPrediction, method: str, pair: Pair, settings: PredictorSettings, past: Past
) -> Calibration:
    prior, tuned = calibration.prior(method), calibration.hyperparameters(method)
    own = [view for entry in past.entries if (view := entry.after(method))]
    found = calibration.Calibrated(prediction.lam, prediction.interval, 0.0)
    # Past jobs say how the default estimator errs, and nothing of the user's own choices.
    usual = all(settings.is_default(name) for name in ("estimator", "form", "beta"))
    if usual and prediction.informed:
        features = features_of(pair, settings, prediction)
        found = calibration.Calibrator(prior, own, tuned).calibrate(features, prediction.interval)
    used = HistoryUsed(
        origin=printable(past.origin),
        entries=len(own),
        digest=entries.digest(own),
        prior=entries.digest(prior),
    )
    return Calibration(**found._asdict(), history=used)


def entry_of(job: str, name: str, pair: Pair, settings: LearnerSettings, result: Result) -> Entry:
    corrected = None
    if result.predicted and (after := result.predicted.corrected):
        corrected = AfterCorrecting(estimates=estimates_of(after), **_curve(result, CORRECTED))
    return Entry(
        id=job,
        name=printable(name),
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        features=features_of(pair, settings, result.predicted),
        corrected=corrected,
        **_curve(result, PLAIN),
    )


def _curve(result: Result, method: str) -> dict[str, Any]:
    """The longest curve of fixed λ that the job measured with a method, and its noise.

    Offline estimates do not count, nor do means over surviving seeds, nor other shares than the
    prediction was made for, nor other learners.
    """
    shares = result.predicted.after(method).shares if result.predicted else ()
    mix = Candidate(1, method, shares).id

    def on_curve(row: ScoreSummary) -> bool:
        measured = row.score is not None and not row.diverged and result.scoring != "offline"
        # At λ = 0 the source plays no part.
        alike = not row.lam or Candidate(1, row.method, row.shares).id == mix
        return measured and alike and not row.schedule and not row.settings

    algo = result.predicted and result.predicted.algo
    compared = [row for row in result.comparison if row.algo in (None, algo)]
    stages = compared, result.searched.trials if result.searched else ()
    curves = [{Candidate(row.lam).id: row for row in rows if on_curve(row)} for rows in stages]
    rows = sorted(max(curves, key=len).values(), key=lambda row: row.lam)
    return {"curve": tuple((row.lam, row.score) for row in rows), "noise": _noise(rows)}


def _noise(rows: list[ScoreSummary]) -> float:
    by_seed = [list(row.seed_scores.values()) for row in rows]
    variances = [np.var(scores, ddof=1) / len(scores) for scores in by_seed if len(scores) > 1]
    return float(np.sqrt(np.mean(variances))) if variances else 0.0

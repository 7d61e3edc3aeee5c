"""How a job uses the history: calibrating its prediction, and leaving its own entry."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.errors import InputError, printable
from adaptlam.jobs.inputs import Inputs
from adaptlam.prediction.history import calibration, entries
from adaptlam.prediction.history.entries import Corrected, Entry, Estimates, Features
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.manifest import Manifest
from adaptlam.runs.results import (
    Calibration,
    HistoryUsed,
    MixPrediction,
    Prediction,
    Result,
    ScoreSummary,
)
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.candidate import CORRECTED, PLAIN, Candidate
from adaptlam.settings.groups import NO_HISTORY, LearnerSettings

MOST_ENTRIES = 1000


@dataclass(frozen=True)
class Past:
    origin: str
    entries: list[Entry]


def recall(inputs: Inputs, job: str | None = None) -> Past:
    """The newest entries that can teach. A job that is run again does not learn from itself."""
    spec = inputs.spec
    if spec.history is None:
        origin, found = str(inputs.history), inputs.history.entries()
    elif spec.history == NO_HISTORY:
        origin, found = NO_HISTORY, []
    else:
        path = Path(spec.history)
        path = path / rundir.HISTORY if path.is_dir() else path
        origin, found = str(path), entries.read(path)
    return Past(
        origin, [entry for entry in found if entry.teaches and entry.id != job][-MOST_ENTRIES:]
    )


def recall_for(run: RunDir, inputs: Inputs, manifest: Manifest) -> Past:
    """Read before anything is written, and not at all by a run that has its prediction."""
    if run.has(rundir.PREDICTION):
        return Past(NO_HISTORY, [])
    return recall(inputs, manifest.digest())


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
) -> Features:
    return Features(
        algo=settings.algo,
        observation_kind=pair.layout.observation_kind,
        observation_size=pair.layout.states or math.prod(pair.layout.observation_shape),
        action_kind=pair.layout.action_kind,
        action_size=pair.layout.action_size,
        target_transitions=len(pair.target),
        source_transitions=len(pair.source),
        estimates=estimates_of(prediction) if prediction else None,
    )


def calibrate(prediction: Prediction, inputs: Inputs, past: Past) -> Prediction:
    """Calibrate λ for each state of the source, from past jobs with their source in that state."""
    found: dict[str, object] = {"calibrated": _calibration(prediction, PLAIN, inputs, past)}
    if after := prediction.corrected:
        own = _calibration(after, CORRECTED, inputs, past)
        found["corrected"] = after.model_copy(update={"calibrated": own})
    return prediction.model_copy(update=found)


def _calibration(prediction: MixPrediction, method: str, inputs: Inputs, past: Past) -> Calibration:
    spec, images = inputs.spec, inputs.pair.layout.observation_kind == "image"
    prior, tuned, start = (
        calibration.prior(method, images),
        calibration.hyperparameters(method, images),
        None,
    )
    own = [view for entry in past.entries if (view := entry.after(method))]
    found = calibration.Calibrated(prediction.lam, prediction.interval, 0.0)
    # Past jobs say how the default estimator errs, and nothing of the user's own choices.
    usual = all(spec.is_default(name) for name in ("estimator", "form", "beta"))
    if usual and prediction.informed:
        features, start = features_of(inputs.pair, spec, prediction), tuned.start
        found = calibration.Calibrator(prior, own, tuned).calibrate(features, prediction.interval)
    used = HistoryUsed(
        origin=printable(past.origin),
        entries=len(own),
        digest=entries.digest(own),
        prior=entries.digest(prior),
    )
    return Calibration(**found._asdict(), history=used, start=start)


def record(job: str, inputs: Inputs, result: Result, run: RunDir, progress: Progress) -> None:
    """The job's result stands whether or not the history can take it."""
    if inputs.spec.history == NO_HISTORY:
        return
    corrected = None
    if result.predicted and (after := result.predicted.corrected):
        corrected = Corrected(estimates=estimates_of(after), **_curve(result, CORRECTED))
    entry = Entry(
        id=job,
        name=printable(run.folder.location),
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        features=features_of(inputs.pair, inputs.spec, result.predicted),
        corrected=corrected,
        **_curve(result, PLAIN),
    )
    try:
        inputs.history.add(entry)
    except InputError as error:
        progress.note(f"Warning: this job was not recorded. {error}")


def _curve(result: Result, method: str) -> dict[str, Any]:
    """The longest curve of fixed λ that the job measured with a method, and its noise.

    Offline estimates do not count, nor do means over surviving seeds, nor other shares than the
    prediction was made for.
    """
    shares = result.predicted.after(method).shares if result.predicted else ()
    mix = Candidate(1, method, shares).id

    def on_curve(row: ScoreSummary) -> bool:
        measured = row.score is not None and not row.diverged and result.scoring != "offline"
        # At λ = 0 the source plays no part.
        alike = not row.lam or Candidate(1, row.method, row.shares).id == mix
        return measured and alike and not row.schedule and not row.settings

    stages = result.comparison, result.searched.trials if result.searched else ()
    curves = [{Candidate(row.lam).id: row for row in rows if on_curve(row)} for rows in stages]
    rows = sorted(max(curves, key=len).values(), key=lambda row: row.lam)
    return {"curve": tuple((row.lam, row.score) for row in rows), "noise": _noise(rows)}


def _noise(rows: list[ScoreSummary]) -> float:
    by_seed = [list(row.seed_scores.values()) for row in rows]
    variances = [np.var(scores, ddof=1) / len(scores) for scores in by_seed if len(scores) > 1]
    return float(np.sqrt(np.mean(variances))) if variances else 0.0

"""How a job uses the history: calibrating its prediction, and leaving its own entry."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.errors import InputError
from adaptlam.jobs.inputs import Inputs
from adaptlam.prediction.history import calibration, entries
from adaptlam.prediction.history.entries import Entry, Estimates, Features
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.manifest import Manifest
from adaptlam.runs.results import Calibration, HistoryUsed, Prediction, Result, ScoreSummary
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.candidate import PLAIN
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


def features_of(pair: Pair, settings: LearnerSettings, prediction: Prediction | None) -> Features:
    estimates = None
    if prediction:
        usual = prediction.alternatives[0]
        estimates = Estimates(
            varsigma=usual.varsigma,
            xi=usual.xi,
            beta=usual.beta,
            overlap=prediction.overlap,
            shortfall_lambda=prediction.shortfall_lambda,
        )
    return Features(
        algo=settings.algo,
        observation_kind=pair.layout.observation_kind,
        observation_size=pair.layout.states or math.prod(pair.layout.observation_shape),
        action_kind=pair.layout.action_kind,
        action_size=pair.layout.action_size,
        target_transitions=len(pair.target),
        source_transitions=len(pair.source),
        estimates=estimates,
    )


def calibrate(prediction: Prediction, inputs: Inputs, past: Past) -> Prediction:
    spec, prior = inputs.spec, calibration.prior()
    found = calibration.Calibrated(prediction.lam, prediction.interval, 0.0)
    # Past jobs say how the default estimator errs, and nothing of the user's own choices.
    usual = all(spec.is_default(name) for name in ("estimator", "form", "beta"))
    if usual and prediction.informed:
        features = features_of(inputs.pair, spec, prediction)
        found = calibration.Calibrator(prior, past.entries).calibrate(features, prediction.interval)
    used = HistoryUsed(
        origin=past.origin,
        entries=len(past.entries),
        digest=entries.digest(past.entries),
        prior=entries.digest(prior),
    )
    return prediction.model_copy(
        update={"calibrated": Calibration(**found._asdict(), history=used)}
    )


def record(job: str, inputs: Inputs, result: Result, run: RunDir, progress: Progress) -> None:
    """The job's result stands whether or not the history can take it."""
    if inputs.spec.history == NO_HISTORY:
        return
    points = _measured(result)
    entry = Entry(
        id=job,
        name=run.folder.location,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        features=features_of(inputs.pair, inputs.spec, result.predicted),
        curve=tuple((row.lam, row.score) for row in points if row.score is not None),
        noise=_noise(points),
    )
    try:
        inputs.history.add(entry)
    except InputError as error:
        progress.note(f"Warning: this job was not recorded. {error}")


def _measured(result: Result) -> list[ScoreSummary]:
    """The longest curve of fixed λ that the job measured. Offline estimates do not count."""
    if result.scoring == "offline":
        return []
    curves = [
        {
            r.lam: r
            for r in rows
            if r.score is not None and r.method == PLAIN and not r.schedule and not r.settings
        }
        for rows in (result.comparison, result.searched.trials if result.searched else ())
    ]
    return sorted(max(curves, key=len).values(), key=lambda row: row.lam)


def _noise(rows: list[ScoreSummary]) -> float:
    by_seed = [list(row.seed_scores.values()) for row in rows]
    variances = [np.var(scores, ddof=1) / len(scores) for scores in by_seed if len(scores) > 1]
    return float(np.sqrt(np.mean(variances))) if variances else 0.0

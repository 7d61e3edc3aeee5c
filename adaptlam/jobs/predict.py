"""The predict job, which is also the first stage of `train` and `tune`."""

import time

from pydantic import Field

from adaptlam.data.splits import MIN_ROWS_PER_FOLD, check_can_hold_out
from adaptlam.dynamics.store import Models
from adaptlam.jobs import past_jobs
from adaptlam.jobs.checkpoints import Checkpoints
from adaptlam.jobs.context import Context
from adaptlam.jobs.features import with_features
from adaptlam.jobs.inputs import Inputs, on_driver, refuse_tune_settings
from adaptlam.jobs.limits import check_memory
from adaptlam.prediction.history import entries
from adaptlam.prediction.predict import predict_lambda, review_sources
from adaptlam.prediction.predictor import Train
from adaptlam.prediction.recommendation import recommend
from adaptlam.prediction.review import USELESS, Review
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.results import Prediction, Record
from adaptlam.settings.candidate import AUTO, CORRECTED
from adaptlam.settings.spec import Spec


def predict(inputs: Inputs, progress: Progress) -> Prediction:
    """Predict λ* from the data alone, writing nothing."""
    refuse_tune_settings(inputs.spec)
    check_memory(inputs, 1)
    past, models = past_jobs.recall(inputs), inputs.models()
    found = predict_with(with_features(inputs, models, progress), past, models, progress)
    return found.model_copy(update={"warnings": (*inputs.warnings, *found.warnings)})


def stored_prediction(job: Context, past: past_jobs.Past) -> Prediction:
    """The run's prediction, made now if it has none."""
    if (prediction := job.run.read(rundir.PREDICTION, Prediction)) is None:
        pilots = Checkpoints(job.run, rundir.PREDICTION, job.progress)
        inputs = job.scoring.for_prediction()
        prediction = predict_with(inputs, past, job.models, job.progress, pilots.train)
        job.run.folder.write(rundir.HISTORY, entries.to_text(past.entries))
        job.run.write(rundir.PREDICTION, prediction)
    _keep_as_given(job, [row.corrected for row in prediction.sources])
    return prediction


class SourceChecks(Record):
    """What held-out target episodes show of each source, in their order."""

    corrected: list[bool]
    useless: list[bool]
    warnings: list[str] = Field(default_factory=list)


def stored_checks(job: Context, predicted: Prediction | None) -> SourceChecks:
    """Those that the prediction made. A job with no prediction makes them alone, with no pilots."""
    if predicted:
        return SourceChecks(
            corrected=[row.corrected for row in predicted.sources],
            useless=[row.verdict == USELESS for row in predicted.sources],
        )
    if (checks := job.run.read(rundir.REVIEW, SourceChecks)) is None:
        checks = _check_sources(job)
        job.run.write(rundir.REVIEW, checks)
    _keep_as_given(job, checks.corrected)
    return checks


def _check_sources(job: Context) -> SourceChecks:
    target, sources = job.inputs.pair.target, job.inputs.sources
    if len(target) < (needed := MIN_ROWS_PER_FOLD * job.spec.folds):
        warning = (
            f"No source was checked or corrected: that needs {needed} target transitions, and "
            f"there are {len(target)}. Collect more, or lower --folds."
        )
        neither = [False] * len(sources)
        return SourceChecks(corrected=neither, useless=neither, warnings=[warning])
    reviews = review_sources(target, sources, on_driver(job.spec), job.models, job.progress)
    warnings = []
    for name, review in zip(job.inputs.source_names, reviews, strict=True):
        job.progress.note(f"{name}: {review.reason(job.inputs.pair.layout)}")
        warnings += review.warnings(name)
    return SourceChecks(
        corrected=[review.corrects for review in reviews],
        useless=[review.useless for review in reviews],
        warnings=warnings,
    )


def _keep_as_given(job: Context, helped: list[bool]) -> None:
    job.as_given.update(k for k, wanted in enumerate(to_correct(job.spec, helped)) if not wanted)


def predict_with(
    inputs: Inputs,
    past: past_jobs.Past,
    models: Models,
    progress: Progress,
    train: Train | None = None,
) -> Prediction:
    """The calibrated prediction and its recommendation. `models` may hold fits already."""
    pair, sources, spec, started = (
        inputs.pair,
        inputs.sources,
        on_driver(inputs.spec),
        time.process_time(),
    )
    check_can_hold_out(pair.target, spec.folds)
    reviews = [Review()] * len(sources)
    if CORRECTED in spec.methods or (len(sources) > 1 and inputs.can_model):
        reviews = review_sources(pair.target, sources, spec, models, progress)
    correct = to_correct(spec, [review.corrects for review in reviews])
    formula = predict_lambda(
        pair, spec, progress, sources, reviews, correct if CORRECTED in spec.methods else (), train
    )
    calibrated = past_jobs.calibrate(formula, inputs, past)
    found = recommend(calibrated, reviews, inputs.source_names, spec, pair)
    cost = found.cost.model_copy(update={"cpu_seconds": time.process_time() - started})
    return found.model_copy(update={"cost": cost})


def to_correct(spec: Spec, helped: list[bool]) -> list[bool]:
    """Which sources the corrected method moves. Under auto, those that it helps.

    If it helps none, auto trains on them as given, and the corrected figures show why.
    """
    return helped if spec.method == (AUTO,) and any(helped) else [True] * len(helped)

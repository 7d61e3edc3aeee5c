"""The predict job, which is also the first stage of `train` and `tune`."""

from adaptlam.jobs import past_jobs
from adaptlam.jobs.context import Context
from adaptlam.jobs.inputs import Inputs, on_driver, refuse_tune_settings
from adaptlam.prediction.history import entries
from adaptlam.prediction.predictor import predict_lambda
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.results import Prediction


def predict(inputs: Inputs, progress: Progress) -> Prediction:
    """Predict λ* from the data alone, writing nothing."""
    refuse_tune_settings(inputs.spec)
    found = _predict(inputs, past_jobs.recall(inputs), progress)
    return found.model_copy(update={"warnings": (*inputs.warnings, *found.warnings)})


def stored_prediction(job: Context, past: past_jobs.Past) -> Prediction:
    """The run's prediction, made now if it has none."""
    if (prediction := job.run.read(rundir.PREDICTION, Prediction)) is None:
        prediction = _predict(job.inputs, past, job.progress)
        job.run.folder.write(rundir.HISTORY, entries.to_text(past.entries))
        job.run.write(rundir.PREDICTION, prediction)
    return prediction


def _predict(inputs: Inputs, past: past_jobs.Past, progress: Progress) -> Prediction:
    formula = predict_lambda(inputs.pair, on_driver(inputs.spec), progress)
    return past_jobs.calibrate(formula, inputs, past)

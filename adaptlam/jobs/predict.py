"""The predict job, and the stages that `train` and `tune` open with."""

import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from adaptlam.data.mixing import concatenate
from adaptlam.data.pair import Pair
from adaptlam.data.splits import MIN_ROWS_PER_FOLD, check_can_hold_out
from adaptlam.dynamics.store import Models
from adaptlam.jobs.inputs import Inputs, on_driver, refuse_tune_settings
from adaptlam.jobs.objective import PACK_FILE, part_end
from adaptlam.prediction.decision import Decision, decide, to_correct
from adaptlam.prediction.history import entries, past_jobs
from adaptlam.prediction.history.past_jobs import Past
from adaptlam.prediction.predict import predict_lambda, review_sources
from adaptlam.prediction.predictor import Train
from adaptlam.prediction.review import Review
from adaptlam.progress import Advance, Progress
from adaptlam.runs import rundir
from adaptlam.runs.arrays import Storable
from adaptlam.runs.checkpoints import Checkpoints
from adaptlam.runs.manifest import Manifest
from adaptlam.runs.results import (
    Prediction,
)
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.candidate import AUTO, CORRECTED
from adaptlam.settings.groups import NO_HISTORY
from adaptlam.training import features
from adaptlam.training.build import ValuePack
from adaptlam.training.footprint import check_memory
from tuners.checkpoints import Checkpoint, Pacer

MAX_ENTRIES = 1000


def predict(inputs: Inputs, progress: Progress) -> Prediction:
    """Predict λ* from the data alone, writing nothing."""
    refuse_tune_settings(inputs.spec)
    check_memory(inputs.pair.layout, inputs.spec, 1)
    past, models = recall(inputs), inputs.models()
    found = predict_with(with_features(inputs, models, progress), past, models, progress)
    return found.model_copy(update={"warnings": (*inputs.warnings, *found.warnings)})


def predict_with(
    inputs: Inputs,
    past: Past,
    models: Models,
    progress: Progress,
    train: Train | None = None,
) -> Prediction:
    """The calibrated prediction and its decision. `models` may hold fits already."""
    started, pair, spec = time.process_time(), inputs.pair, on_driver(inputs.spec)
    check_can_hold_out(pair.target, spec.folds)
    # The predictor may have fewer folds than the job, as some rows are kept from it.
    models = replace(models, folds=spec.folds)
    may_correct = CORRECTED in spec.methods
    # Several sources are checked with any method, so that a useless one gets no share.
    wanted = may_correct or spec.algo == "model" or (len(inputs.sources) > 1 and inputs.can_model)
    reviews = _reviews(inputs, models, progress, wanted)
    helped = [review.corrects for review in reviews.values()]
    correct = to_correct(spec, helped) if may_correct else ()
    formula = predict_lambda(
        pair,
        spec,
        progress,
        inputs.sources,
        [*reviews.values()],
        correct,
        train,
        models if inputs.can_model else None,
    )
    calibrated = past_jobs.calibrate(formula, pair, spec, past)
    decision = decide(spec, pair, reviews, calibrated)
    cost = formula.cost.model_copy(update={"cpu_seconds": time.process_time() - started})
    found = {"algo": spec.algo, "memory": pair.layout.memory, "dead_times": inputs.dead_times}
    return calibrated.model_copy(update=dict(decision) | found | {"cost": cost})


def recall(inputs: Inputs, job: str | None = None) -> Past:
    """The newest entries that can teach. A job that is run again does not learn from itself."""
    settings, store = inputs.spec, inputs.history
    if settings.history is None:
        origin, found = str(store), store.entries()
    elif settings.history == NO_HISTORY:
        origin, found = NO_HISTORY, []
    else:
        path = Path(settings.history)
        path = path / rundir.HISTORY if path.is_dir() else path
        origin, found = str(path), entries.read(path)
    teaching = [entry for entry in found if entry.teaches and entry.id != job]
    return Past(origin, teaching[-MAX_ENTRIES:])


def recall_for(run: RunDir, inputs: Inputs, manifest: Manifest) -> Past:
    """Read before anything is written. A run that has begun to predict keeps the past it had."""
    if run.has(rundir.PREDICTION):
        if not (inputs.undecided and run.has(rundir.HISTORY)):
            return Past(NO_HISTORY, [])
        with run.folder.fetched(rundir.HISTORY) as file:
            return Past(str(inputs.spec.history or inputs.history), entries.read(file))
    return recall(inputs, manifest.digest())


def stored_prediction(
    inputs: Inputs,
    past: Past,
    models: Models,
    run: RunDir,
    progress: Progress,
    record: str = rundir.PREDICTION,
) -> Prediction:
    """The run's prediction, made now if it has none."""
    if (prediction := run.read(record, Prediction)) is None:
        train = partial(_train_pilot, Checkpoints(run, rundir.PILOT, progress))
        prediction = predict_with(inputs, past, models, progress, train)
        run.folder.write(rundir.HISTORY, entries.to_text(past.entries))
        run.write(record, prediction)
    return prediction


def stored_decision(inputs: Inputs, models: Models, run: RunDir, progress: Progress) -> Decision:
    """For a job whose λ and shares are given, which needs no pilots."""
    if decision := run.read(rundir.DECISION, Decision):
        return decision
    spec, rows = inputs.spec, len(inputs.pair.target)
    auto, needed = spec.method == (AUTO,), MIN_ROWS_PER_FOLD * spec.folds
    reviews = _reviews(inputs, models, progress, auto and rows >= needed)
    decision = decide(spec, inputs.pair, reviews, None)
    if auto and rows < needed:
        warning = (
            f"No source was checked or corrected: that needs {needed} target transitions, and "
            f"there are {rows}. Collect more, or lower --folds."
        )
        decision = decision.model_copy(update={"warnings": (warning,)})
    elif auto:
        for source in decision.sources:
            progress.note(f"{source.name}: {source.reason}")
    run.write(rundir.DECISION, decision)
    return decision


def _reviews(inputs: Inputs, models: Models, progress: Progress, wanted: bool) -> dict[str, Review]:
    """By the sources' names. Unless they are `wanted`, no source is modelled."""
    if not wanted:
        return dict.fromkeys(inputs.source_names, Review())
    reviews = review_sources(inputs.pair.target, inputs.sources, models, progress)
    return dict(zip(inputs.source_names, reviews, strict=True))


def _train_pilot(checkpoints: Checkpoints, pack: ValuePack, steps: int, advance: Advance) -> None:
    for checkpoint in checkpoints.read():
        pack.restore(checkpoint.state[PACK_FILE])
        advance(pack.step)
    pacer = Pacer()
    while pack.step < steps:
        pack.train(part_end(pack.step, steps) - pack.step, advance, pacer.deadline)
        if pacer.begin_if_due():
            checkpoints.keep(Checkpoint(0, [], [], {PACK_FILE: pack.state()}))
            pacer.end()


@dataclass(frozen=True)
class Encoder(Storable):
    weights: np.ndarray


def with_features(
    inputs: Inputs, models: Models, progress: Progress, rows: np.ndarray | None = None
) -> Inputs:
    """With every frame encoded, if the job's encoder is the learned one.

    Given `rows` of the target, it learns from no others.
    """
    pair, spec = inputs.pair, on_driver(inputs.spec)
    if not features.lacks_features(pair, spec):
        return inputs
    seen = pair if rows is None else pair.replacing(target=pair.target.take(rows))
    with progress.stage("Learning the image encoder", 2) as advance:
        weights = models.once(
            "encoder", Encoder, lambda: Encoder(features.fit(seen, spec)), pair.target, pair.source
        ).weights
        # Release 0.2.0 stored one encoder for every λ.
        weights = np.resize(weights, (len(features.LAMBDAS), weights.shape[-1]))
        advance(1)
        target, *sources = (
            features.encoded(data, weights, spec.device) for data in (pair.target, *inputs.sources)
        )
        advance(1)
    pair = Pair(target, concatenate(sources), pair.layout, weights)
    return replace(inputs, pair=pair, sources=tuple(sources))

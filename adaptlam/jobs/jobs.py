"""The three jobs: predict, train and tune."""

from contextlib import ExitStack
from pathlib import Path

from adaptlam.data.splits import check_can_hold_out
from adaptlam.errors import InputError
from adaptlam.jobs import experience, schedules, tables
from adaptlam.jobs.conclusion import conclude
from adaptlam.jobs.inputs import Inputs
from adaptlam.jobs.placement import check_shared, ray_for
from adaptlam.jobs.scoring import Judge
from adaptlam.jobs.stages import Stages
from adaptlam.prediction.predictor import predict_lambda
from adaptlam.progress import Progress
from adaptlam.report.page import write_report
from adaptlam.runs import rundir
from adaptlam.runs.results import Prediction, Result
from adaptlam.runs.rundir import Manifest, RunDir
from adaptlam.settings.searchable import MOST_CANDIDATES, SEARCH_SETTINGS
from adaptlam.settings.spec import NO_HISTORY
from tuners.strategy import Proposal


def predict(inputs: Inputs, progress: Progress) -> Prediction:
    _refuse_search_settings(inputs)
    past = experience.recall(inputs)
    found = experience.calibrate(predict_lambda(inputs.pair, inputs.spec, progress), inputs, past)
    return found.model_copy(update={"warnings": (*inputs.warnings, *found.warnings)})


def train(inputs: Inputs, out: str | Path, progress: Progress) -> Result:
    spec, run, manifest = inputs.spec, RunDir(out), inputs.manifest("train")
    _refuse_search_settings(inputs)
    if isinstance(spec.lam, str):
        check_can_hold_out(inputs.pair.target, spec.folds)
    lambdas = 1 if isinstance(spec.lam, str) else len(spec.lam)
    judge = Judge(inputs, {"comparison": lambdas * spec.seeds})
    past = _past(run, inputs, manifest) if spec.lam == "auto" else None
    with run.claim(manifest, spec):
        if result := _finished(run, progress):
            return result
        stages = Stages(judge, run, progress)
        if past:
            predicted = stages.predict(past)
            return conclude(stages, {"calibrated": _calibrated(predicted)}, predicted)
        if isinstance(spec.lam, str):
            return conclude(stages, {"adaptive": schedules.ADAPTIVE})
        return conclude(stages, {f"λ = {lam:.8g}": Proposal([lam]) for lam in spec.lam})


def tune(inputs: Inputs, out: str | Path, progress: Progress) -> Result:
    from adaptlam.jobs import strategies

    spec, run, manifest = inputs.spec, RunDir(out), inputs.manifest("tune")
    if spec.lam != "auto":
        raise InputError(
            "tune chooses λ itself. Use train for a given lam, --grid to list values, or "
            "--compare-adaptive to add adaptive λ."
        )
    check_can_hold_out(inputs.pair.target, spec.folds)
    scorings = spec.trial_count * (1 + len(strategies.checks(spec))) * spec.seeds
    candidates = (MOST_CANDIDATES + spec.compare_adaptive) * len(spec.fresh_seeds)
    judge = Judge(inputs, {"search": scorings, "comparison": candidates})
    run.check(manifest)
    if result := _finished(run, progress):
        return result
    past = _past(run, inputs, manifest)
    with ExitStack() as stack:
        # A new run leaves nothing if the cluster is refused; a rival is refused before Ray starts.
        if started := run.has(rundir.MANIFEST):
            stack.enter_context(run.claim(manifest, spec))
        resources = stack.enter_context(ray_for(spec, progress))
        if not started:
            stack.enter_context(run.claim(manifest, spec))
        check_shared(run.folder, spec, progress)
        return _tune(Stages(judge, run, progress, resources), past)


def _tune(stages: Stages, past: experience.Past) -> Result:
    spec = stages.inputs.spec
    predicted = stages.predict(past)
    history = stages.search(predicted.calibrated if spec.warm_start else None)
    searched = tables.searched(history, spec)
    found = Proposal([searched.lam], searched.settings)
    named = {
        "predicted": Proposal([predicted.lam]),
        "calibrated": _calibrated(predicted),
        "searched": schedules.replay_of(searched.schedule) if searched.schedule else found,
        **({"adaptive": schedules.ADAPTIVE} if spec.compare_adaptive else {}),
        "target only": Proposal([0.0]),
        "equal weights": Proposal([0.5]),
        "source only": Proposal([1.0]),
        "concatenation": Proposal([stages.inputs.pair.concatenation_lambda]),
    }
    return conclude(stages, named, predicted, searched, tables.failures(history, "In the search"))


def _past(run: RunDir, inputs: Inputs, manifest: Manifest) -> experience.Past:
    """Read before anything is written, and not at all by a run that has its prediction."""
    if run.has(rundir.PREDICTION):
        return experience.Past(NO_HISTORY, [])
    return experience.recall(inputs, manifest.digest())


def _calibrated(predicted: Prediction) -> Proposal:
    return Proposal([(predicted.calibrated or predicted).lam])


def _finished(run: RunDir, progress: Progress) -> Result | None:
    result = run.read(rundir.RESULT, Result)
    if result:
        progress.note(f"{run} already holds this run, finished.")
        if not run.has(rundir.REPORT):
            write_report(run)
    return result


def _refuse_search_settings(inputs: Inputs) -> None:
    for name in SEARCH_SETTINGS:
        if not inputs.spec.is_default(name):
            raise InputError(f"{name} is a setting of tune, which alone searches. Leave it out.")

"""The three jobs: predict, train and tune."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adaptlam import rundir
from adaptlam.data.splits import check_can_hold_out
from adaptlam.errors import InputError, RunError
from adaptlam.estimate.held_out import predict_lambda
from adaptlam.pipeline import tables
from adaptlam.pipeline.inputs import Inputs
from adaptlam.pipeline.stages import Stages
from adaptlam.progress import Progress
from adaptlam.report.page import write_report
from adaptlam.results import Cost, Prediction, Result, Searched
from adaptlam.rundir import RunDir
from adaptlam.spec import Spec
from tuners import cluster
from tuners.errors import ClusterError, SearchError

_SEARCH_SETTINGS = ("address", "trials", "compare_seeds", "gpus_per_trial")


def predict(inputs: Inputs, progress: Progress) -> Prediction:
    _refuse_search_settings(inputs)
    prediction = predict_lambda(inputs.pair, inputs.spec, progress)
    return prediction.model_copy(update={"warnings": (*inputs.warnings, *prediction.warnings)})


def train(inputs: Inputs, out: str | Path, progress: Progress) -> Result:
    spec, run = inputs.spec, RunDir(out)
    _refuse_search_settings(inputs)
    if spec.lam == "auto":
        check_can_hold_out(inputs.pair.target, spec.folds)
    with run.claim(inputs.manifest("train"), spec):
        if result := _finished(run, progress):
            return result
        stages = Stages(inputs, run, progress)
        if spec.lam == "auto":
            predicted = stages.predict()
            return _conclude(stages, {"predicted": predicted.lam}, predicted)
        return _conclude(stages, {f"λ = {lam:.8g}": lam for lam in spec.lam})


def tune(inputs: Inputs, out: str | Path, progress: Progress) -> Result:
    spec, run, manifest = inputs.spec, RunDir(out), inputs.manifest("tune")
    if inputs.env is None:
        raise InputError(
            "tune scores policies in the target environment. Name it with --env, or, if you have "
            "none, use 'train --lam auto'."
        )
    if spec.lam != "auto":
        raise InputError(
            "tune chooses λ itself. Use train for a given lam, or --grid to list them."
        )
    check_can_hold_out(inputs.pair.target, spec.folds)
    run.check(manifest)
    if result := _finished(run, progress):
        return result
    with ray_for(spec, progress) as resources, run.claim(manifest, spec):
        return _tune(Stages(inputs, run, progress, resources))


@contextmanager
def ray_for(spec: Spec, progress: Progress) -> Iterator[cluster.Resources]:
    """A connected Ray that can hold a trial, and what a trial reserves on it."""
    gpus = (spec.gpus_per_trial or 1) if spec.device == "cuda" else 0
    resources = cluster.Resources(spec.cpus_per_trial, gpus)
    progress.note(f"Joining Ray at {spec.address}..." if spec.address else "Starting Ray...")
    try:
        with cluster.connect(spec.address):
            cluster.slots(resources)
            yield resources
    except ClusterError as error:
        raise InputError(str(error)) from None
    except SearchError as error:
        raise RunError(f"{error} Repeat the command to resume.") from None


def _tune(stages: Stages) -> Result:
    spec = stages.inputs.spec
    predicted = stages.predict()
    history = stages.search()
    searched = tables.searched(history, spec.tuner, spec.training_seeds)
    named = {
        "predicted": predicted.lam,
        "searched": searched.lam,
        "target only": 0.0,
        "equal weights": 0.5,
        "source only": 1.0,
        "concatenation": stages.inputs.pair.concatenation_lambda,
    }
    return _conclude(stages, named, predicted, searched, tables.failures(history, "In the search"))


def _conclude(
    stages: Stages,
    named: dict[str, float],
    predicted: Prediction | None = None,
    searched: Searched | None = None,
    search_warnings: list[str] | None = None,
) -> Result:
    """Train the named λ, compare them, choose a policy, and write the result and the report."""
    inputs, spec = stages.inputs, stages.inputs.spec
    seeds = spec.fresh_seeds if searched else spec.training_seeds
    title = "Comparing on fresh seeds" if searched else "Training"
    history = stages.train(title, list(named.values()), seeds)
    methods = {"predicted": predicted, "searched": searched}
    choosing = {name: method.cost for name, method in methods.items() if method}
    comparison = tables.candidates(history, named, seeds, choosing)
    policy = stages.choose(comparison)
    confirmed = inputs.env and policy and not inputs.same_episodes
    confirming = Cost(target_episodes=spec.episodes if confirmed else 0)
    result = Result(
        format=rundir.FORMAT,
        command="tune" if searched else "train",
        algo=spec.algo,
        env=spec.env,
        target_transitions=len(inputs.pair.target),
        source_transitions=len(inputs.pair.source),
        episodes=spec.episodes if inputs.env else 0,
        same_episodes=inputs.same_episodes,
        predicted=predicted,
        searched=searched,
        comparison=comparison,
        policy=policy,
        total_cost=sum(choosing.values(), tables.total_cost(history.rows) + confirming),
        warnings=(
            *inputs.warnings,
            *(predicted.warnings if predicted else ()),
            *(search_warnings or ()),
            *tables.failures(history, "In training"),
        ),
    )
    stages.run.write(rundir.RESULT, result)
    write_report(stages.run)
    return result


def _finished(run: RunDir, progress: Progress) -> Result | None:
    result = run.read(rundir.RESULT, Result)
    if result:
        progress.note(f"{run.path} already holds this run, finished.")
        if not (run / rundir.REPORT).exists():
            write_report(run)
    return result


def _refuse_search_settings(inputs: Inputs) -> None:
    for name in _SEARCH_SETTINGS:
        if getattr(inputs.spec, name) is not None:
            raise InputError(f"{name} is a setting of tune, which alone uses Ray. Leave it out.")

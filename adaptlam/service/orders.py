"""From an order to a job's inputs, and doing the job. The service's own process does neither."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from adaptlam.errors import InputError
from adaptlam.prediction.history.store import HistoryStore
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.rundir import RunDir
from adaptlam.service import layout
from adaptlam.service.layout import Order, StoragePaths
from adaptlam.settings.spec import make_spec

if TYPE_CHECKING:
    from adaptlam.jobs.assess import Question
    from adaptlam.jobs.inputs import Inputs


def checked(storage: StoragePaths, order: Order, address: str | None, simulated: int) -> "Inputs":
    from adaptlam.jobs import train, tune
    from adaptlam.jobs.inputs import prepare

    with _given(storage, order, address) as (options, how):
        if order.command == "assess":
            return _question(storage, order, options, most_simulated=simulated, **how).inputs
        datasets = options.pop("target"), options.pop("source")
        inputs = prepare(*datasets, options, most_simulated=simulated, **how)
    (tune if order.command == "tune" else train).plan(inputs)
    return inputs


def perform(
    storage: StoragePaths,
    order: Order,
    run: RunDir,
    history: HistoryStore,
    progress: Progress,
    address: str | None,
) -> None:
    from adaptlam.jobs.inputs import prepare
    from adaptlam.jobs.train import train
    from adaptlam.jobs.tune import tune
    from adaptlam.report.page import assessment_page

    out, address = run.folder.location, address if order.command == "tune" else None
    with _given(storage, order, address) as (options, how):
        if order.command == "assess":
            found = _question(storage, order, options, **how).answer(progress)
            run.folder.write(rundir.REPORT, assessment_page(found))
            return run.write(rundir.ASSESSMENT, found)
        datasets = options.pop("target"), options.pop("source")
        inputs = replace(prepare(*datasets, options, out=out, **how), history=history)
        tunes = order.command == "tune"
        result = (
            tune(inputs, out, progress, bool(address)) if tunes else train(inputs, out, progress)
        )
    for warning in result.warnings:
        progress.note(f"Warning: {warning}")


@contextmanager
def _given(
    storage: StoragePaths, order: Order, address: str | None
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Its settings with local files for the datasets, and how `prepare` is to call those."""
    spec = make_spec(order.options)
    target_name, *source_names = layout.dataset_names(spec, order.file_names)
    with storage.fetched(spec) as (target, sources):
        own = {"target": target, "source": sources, "source_names": source_names}
        yield (
            order.options | own | {"address": address},
            {"by_role": True, "target_name": target_name},
        )


def _question(
    storage: StoragePaths, order: Order, options: dict[str, Any], **how: Any
) -> "Question":
    from adaptlam.jobs.assess import FROM_RUN, Question
    from adaptlam.jobs.policies import load_policy

    if not (run := storage.run(str(order.policy_of))).has(rundir.RESULT):
        raise InputError(f"Job {order.policy_of} has been removed. Assess another job's policy.")
    used = {name: value for name, value in options.items() if name in FROM_RUN}
    return Question.of(load_policy(run.folder.location), used | {"tried": order.tried}, **how)


def exported(location: str, guard: bool, max_change: list[str] | None) -> bytes:
    """The ONNX file of the policy of the run at `location`."""
    import tempfile
    from pathlib import Path

    from adaptlam.jobs.policies import load_policy
    from adaptlam.training.policies.export import export_policy

    limits: Any = max_change
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.onnx")
        export_policy(load_policy(location), path, guard=guard, max_change=limits)
        return path.read_bytes()

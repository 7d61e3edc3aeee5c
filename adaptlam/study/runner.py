"""Running a study. Each dataset and each run is a file, so a rerun does only what is missing."""

from dataclasses import asdict
from pathlib import Path

from pydantic import BaseModel

from adaptlam.data import io
from adaptlam.data.splits import check_enough_rows
from adaptlam.envs.factory import EnvFactory, env_factory
from adaptlam.errors import InputError, RunError
from adaptlam.jobs.cluster import ray_for
from adaptlam.jobs.collect import collect
from adaptlam.jobs.inputs import check_device
from adaptlam.progress import Progress
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.storage import local_path
from adaptlam.study import budget, work
from adaptlam.study.findings import Findings, gather
from adaptlam.study.plan import Plan, Recipe
from adaptlam.study.work import Run, Task
from adaptlam.training.build import check_learnable
from tuners.nodes import Resources

MANIFEST = "study.json"
RESULTS = "results.json"


class _Manifest(BaseModel):
    name: str
    act: str = "greedy"
    """Unless the settings say. A study that was begun before `act` goes on greedily."""


class Study:
    """Checked when made; nothing is written until `run`."""

    def __init__(self, plan: Plan, out: Path, progress: Progress) -> None:
        self.path = local_path(out, "A study")
        self.records, self.progress = RunDir(self.path), progress
        self._manifest = self._read_manifest(plan.name)
        settings = {"act": self._manifest.act} | plan.settings
        self.plan = plan = plan.model_copy(update={"settings": settings})
        envs = _environments(plan)
        self.tasks = list(work.tasks(plan, envs, lambda key: self.records.has(_record(key))))
        self.seconds = budget.estimate(self.tasks)

    def cost(self) -> str:
        recipes = {
            recipe.key: recipe for task in self.tasks for recipe in (task.target, task.source)
        }
        missing = sum(not _data_path(recipe, self.path).exists() for recipe in recipes.values())
        return budget.describe(self.tasks, self.seconds, missing)

    def run(self) -> Findings:
        with self.records.folder.locked():
            self.records.write(MANIFEST, self._manifest)
            if self.tasks:
                with ray_for(self.tasks[0].spec, self.progress) as resources:
                    self._run_tasks(resources)
            findings = gather(self.plan, lambda key: self.records.read(_record(key), Run))
            self.records.write(RESULTS, findings)
            return findings

    def _run_tasks(self, resources: Resources) -> None:
        from tuners.tasks import run_all

        errors = []
        seconds = dict(zip(map(id, self.tasks), self.seconds, strict=True))
        # One environment at a time, so that only its datasets are in memory.
        for env in sorted({task.cell.env for task in self.tasks}):
            batches = work.batches([task for task in self.tasks if task.cell.env == env])
            # Long ones go first, so that the last to finish are short.
            timed = [(sum(seconds[id(task)] for task in batch), batch) for batch in batches]
            timed.sort(key=lambda pair: -pair[0])
            recipes = {r.key: r for task, *_ in batches for r in (task.target, task.source)}
            shared = {
                key: io.load(dataset_file(recipe, self.path, self.progress))
                for key, recipe in recipes.items()
            }
            jobs = [(batch, (batch[0].target.key, batch[0].source.key)) for _, batch in timed]
            with self.progress.stage(f"Training on {env}", sum(s for s, _ in timed)) as advance:
                for index, outcome in run_all(work.perform, jobs, shared, resources):
                    if isinstance(outcome, Exception):
                        errors.append(_failure(timed[index][1][0], outcome))
                    else:
                        for key, run in outcome.items():
                            self.records.write(_record(key), run)
                    advance(timed[index][0])
        if errors:
            raise RunError(
                f"{len(errors)} of the study's tasks failed, first {errors[0]}. The others are "
                "saved: mend that and repeat the command."
            )

    def _read_manifest(self, name: str) -> _Manifest:
        stored = self.records.read(MANIFEST, _Manifest)
        if stored is None:
            self.records.check_unused()
        elif stored.name != name:
            raise InputError(f"{self.path} holds the study '{stored.name}'. Choose another --out.")
        return stored or _Manifest(name=name, act="auto")


def dataset_file(recipe: Recipe, folder: Path, progress: Progress) -> Path:
    """Collected, unless the study in `folder` has it."""
    if not (path := _data_path(recipe, folder)).exists():
        io.save(collect(progress=progress, **asdict(recipe)), path)
    return path


def _data_path(recipe: Recipe, folder: Path) -> Path:
    return folder / "data" / f"{recipe.key}.npz"


def _record(key: str) -> str:
    return f"runs/{key}.json"


def _failure(task: Task, error: Exception) -> str:
    lines = str(error).strip().splitlines() or [""]
    return f"{task.cell.algo} on {task.cell.env} with {type(error).__name__}: {lines[0]}"


def _environments(plan: Plan) -> dict[str, EnvFactory]:
    """Each target environment, having checked that every cell can run."""
    envs: dict[str, EnvFactory] = {}
    tried = set()
    for cell in plan.cells():
        spec = plan.spec(cell, 0)
        check_device(spec)
        check_enough_rows("A target", cell.target_size, spec.folds)
        if (cell.env, cell.source, cell.algo) in tried:
            continue
        tried.add((cell.env, cell.source, cell.algo))
        if cell.env not in envs:
            envs[cell.env] = env_factory(cell.env, plan.target, spec.episode_cap)
        layout = env_factory(cell.env, plan.sources[cell.source], spec.episode_cap).adapter.layout
        envs[cell.env].adapter.check_fits(layout, f"the source '{cell.source}'")
        check_learnable(layout, spec)
    return envs

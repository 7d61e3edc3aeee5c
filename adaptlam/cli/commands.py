"""The application, and the commands that run jobs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import adaptlam
from adaptlam.cli import data, flags, history, inspect, service
from adaptlam.cli.flags import Json, Seed
from adaptlam.errors import InputError, printable
from adaptlam.progress import TerminalProgress

if TYPE_CHECKING:
    from adaptlam.runs.results import Result

app = typer.Typer(
    cls=flags.Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)
app.add_typer(history.app, name="history")

Out = Annotated[
    str, Option(metavar="DIR", help="A new directory or s3://BUCKET/PREFIX, or this same run's.")
]
Run = Annotated[str, Argument(metavar="DIR", help="A finished run, or a policy file.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"adaptlam {adaptlam.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Offline RL from a small target dataset and a large source dataset.

    It finds λ, the weight on the source in (1 − λ) × target loss + λ × source loss.
    """


@app.command()
def demo(
    task: Annotated[str, Argument(help="pendulum, plant, or maze for Procgen.")] = "pendulum",
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: runs/TASK.")] = None,
    seed: Seed = 0,
    files_only: Annotated[
        bool, Option("--files-only", help="With plant: only write the tutorial's files.")
    ] = False,
    json: Json = False,
) -> None:
    """Make two datasets, and run a whole job on them. Takes a few minutes."""
    out = out or Path("runs", task)
    if files_only:
        from adaptlam.cli.plant_demo import LOG, write_files

        if task != "plant":
            raise InputError("--files-only is for the plant demo. Leave it out.")
        write_files(out, seed)
        return print(printable(f"Wrote {out / LOG}, and zone.py and guarded_loop.py beside it"))
    from adaptlam.cli.demo import demo

    _show(demo(task, out, seed, TerminalProgress()), out, json)


app.command()(inspect.inspect)
app.command()(data.collect)


@app.command()
@flags.with_settings(flags.DATA | flags.METHOD | flags.LEARNING)
def predict(options: dict[str, Any], spec: flags.SpecFile = None, json: Json = False) -> None:
    """Predict λ* from the datasets alone, and say what each source is worth."""
    from adaptlam.report.terminal import show_prediction

    options = flags.over_file(options, spec)
    prediction = adaptlam.predict(**options, progress=True)
    if json:
        print(prediction.model_dump_json())
    else:
        show_prediction(prediction)


@app.command()
@flags.with_settings(flags.MIX | flags.DATA | flags.LEARNING | flags.SCORING)
def train(
    options: dict[str, Any], out: Out, spec: flags.SpecFile = None, json: Json = False
) -> None:
    """Train with a given, a predicted or an adaptive λ, in this process."""
    options = flags.over_file(options, spec)
    _show(adaptlam.train(**options, out=out, progress=True), out, json)


@app.command()
@flags.with_settings(flags.DATA | flags.METHOD | flags.SCORING | flags.SEARCH | flags.LEARNING)
def tune(
    options: dict[str, Any],
    out: Out,
    spec: flags.SpecFile = None,
    json: Json = False,
) -> None:
    """Predict λ*, search for it on Ray Tune, compare the two, and keep the best policy."""
    options = flags.over_file(options, spec)
    _show(adaptlam.tune(**options, out=out, progress=True), out, json)


@app.command()
@flags.with_settings(flags.DATA | flags.ASSESS)
def assess(
    options: dict[str, Any],
    run: Run,
    tried: flags.Tried = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a new HTML page.")] = None,
    json: Json = False,
) -> None:
    """Say whether a policy beats the controller that made the logs, or measure its trial."""
    from adaptlam import files
    from adaptlam.report.page import assessment_page
    from adaptlam.report.terminal import show_assessment

    if report and report.exists():
        raise InputError(f"{report} exists and will not be overwritten. Choose another --report.")
    found = adaptlam.assess(run, **options, tried=tried, progress=True)
    if report:
        files.write(report, assessment_page(found))
    if json:
        print(found.model_dump_json())
    else:
        show_assessment(found)


@app.command()
@flags.with_settings(flags.STUDY)
def study(
    options: dict[str, Any],
    file: Annotated[Path, Argument(metavar="STUDY.yaml", help="The matrix of jobs.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or this study's own.")],
    replicates: Annotated[int | None, Option(help="In place of the file's.")] = None,
    smoke: Annotated[
        bool, Option("--smoke", help="Run every cell with almost no data or training.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Stop after the cost estimate.")] = False,
) -> None:
    """Run a matrix of jobs, and write its tables and figures. Flags override the file."""
    from adaptlam.report.terminal import show_markdown
    from adaptlam.study.document import Document
    from adaptlam.study.plan import read_plan, read_references
    from adaptlam.study.runner import Study

    plan = read_plan(file, options | ({} if replicates is None else {"replicates": replicates}))
    references, progress = read_references(file, plan), TerminalProgress()
    prepared = Study(plan.miniature() if smoke else plan, out, progress)
    print(printable(prepared.cost()), flush=True)
    if not dry_run:
        document = Document(prepared.run(), *references)
        show_markdown(document.summary())
        print(printable(f"Tables and figures: {document.write(prepared.path)}"))


@app.command()
def report(
    directory: Annotated[str, Argument(metavar="DIR", help="A finished run.")], json: Json = False
) -> None:
    """Write a run's report.html again and print its summary."""
    from adaptlam.report.page import write_report
    from adaptlam.runs.rundir import RunDir

    run = RunDir(directory)
    write_report(run)
    _show(run.result(), directory, json)


@app.command()
@flags.with_settings(flags.GUARD)
def export(
    options: dict[str, Any],
    run: Run,
    out: Annotated[
        Path, Option(metavar="FILE", help="A new .onnx file, or .pt2 for torch.export.")
    ],
    lam: Annotated[float | None, Option(help="This λ's policy, not the chosen one.")] = None,
    seed: Annotated[int | None, Option(help="This seed's policy, not the best.")] = None,
    guard: Annotated[
        bool,
        Option("--guard", help="Also flag NaN, and observations outside the range trained on."),
    ] = False,
    max_change: Annotated[
        str | None,
        Option(metavar="X[,Y]", help="With --guard: the most that actions may change in a step."),
    ] = None,
    act: Annotated[
        str, Option(metavar="auto|greedy|drawn", help="With auto, it acts as it did in its run.")
    ] = "auto",
) -> None:
    """Write a policy that runs without adaptlam, with its scaling inside."""
    policy = adaptlam.load_policy(run, lam=lam, seed=seed).acting(act)
    if options and not guard:
        raise InputError("Only a guard needs the data. Add --guard, or leave the data out.")
    if guard and (options or policy.assessment is None):
        from adaptlam.jobs.assess import with_run_settings

        settings = with_run_settings(run, options)
        # With no data at hand there is no verdict, and the guard has its ranges from the file.
        if options or "target" in settings:
            policy.assessment = adaptlam.assess(policy, **settings, progress=True)
    limits: Any = max_change and max_change.split(",")
    adaptlam.export_policy(policy, out, guard=guard, max_change=limits)
    print(printable(f"Wrote {out}, and checked that it acts as the policy does."))
    if guard and policy.assessment:
        print(f"The verdict on this policy is {policy.assessment.verdict}.")


app.command()(data.download)
app.command()(data.prepare_procgen)
app.command()(service.serve)
app.command()(service.submit)
app.add_typer(service.jobs, name="jobs")


def _show(result: "Result", directory: str | Path, json: bool) -> None:
    from adaptlam.report.terminal import show_result

    if json:
        print(result.model_dump_json())
    else:
        show_result(result, str(directory).rstrip("/"))

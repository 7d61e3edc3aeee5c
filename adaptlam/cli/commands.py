"""The commands."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import adaptlam
from adaptlam.cli import flags, history, service
from adaptlam.cli.flags import Json
from adaptlam.errors import InputError
from adaptlam.progress import TerminalProgress

app = typer.Typer(
    cls=flags.Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)
app.add_typer(history.app, name="history")

Out = Annotated[
    str, Option(metavar="DIR", help="A new directory or s3://BUCKET/PREFIX, or this same run's.")
]
Seed = Annotated[int, Option(min=0, max=2**30, help="The random seed.")]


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
    task: Annotated[str, Argument(help="pendulum, or maze for Procgen.")] = "pendulum",
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: runs/TASK.")] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Collect two datasets, then predict, search and compare. Takes a few minutes."""
    from adaptlam.pipeline.demo import demo

    out = out or Path("runs", task)
    _show(demo(task, out, seed, TerminalProgress()), out, json)


@app.command()
def inspect(
    data: Annotated[str, Argument(metavar="DATA", help="An npz or HDF5 file, or gen_dgrl data.")],
    action_kind: Annotated[str | None, Option(help="discrete or continuous.")] = None,
    levels: Annotated[str | None, Option(metavar="A-B", help="Of a gen_dgrl dataset.")] = None,
    size: Annotated[int | None, Option(help="Look at this many transitions only.")] = None,
    json: Json = False,
) -> None:
    """Check a dataset and describe it."""
    from adaptlam.data.summary import summarise
    from adaptlam.report.terminal import show_dataset

    kind: Any = action_kind
    summary = summarise(adaptlam.load(data, action_kind=kind, levels=levels, size=size))
    if json:
        print(summary.model_dump_json())
    else:
        show_dataset(summary)


@app.command()
def collect(
    env: Annotated[str, Option(metavar="ID", help="A Gymnasium id, such as Pendulum-v1.")],
    transitions: Annotated[int, Option(help="How many steps to record.")],
    out: Annotated[Path, Option(metavar="FILE", help="A new .npz or .h5 file.")],
    env_arg: Annotated[list[str] | None, Option(metavar="K=V", help=flags.ENV_ARG_HELP)] = None,
    levels: Annotated[str | None, Option(metavar="A-B", help="Procgen's levels.")] = None,
    policy: Annotated[
        str, Option(help="random, a run directory, a policy file, or expert for Procgen.")
    ] = "random",
    noise: Annotated[
        float,
        Option(
            help="Exploration for the policy: the chance of a random discrete action, or Gaussian "
            "noise as a share of half the continuous range."
        ),
    ] = 0.0,
    seed: Seed = 0,
    episode_cap: Annotated[
        int, Option(min=1, help="Steps per episode, in an environment with no time limit.")
    ] = 1000,
) -> None:
    """Record a dataset from an environment, with changed physics if you like."""
    from adaptlam.data import containers, io
    from adaptlam.data.summary import summarise
    from adaptlam.pipeline.collecting import collect
    from adaptlam.report.terminal import show_dataset

    containers.check_writable(out)
    data = collect(
        env,
        transitions,
        TerminalProgress(),
        env_args=flags.env_settings(env_arg) | ({"levels": levels} if levels else {}),
        policy=policy,
        noise=noise,
        seed=seed,
        episode_cap=episode_cap,
    )
    io.save(data, out)
    show_dataset(summarise(data).model_copy(update={"name": str(out)}))


@app.command()
@flags.with_settings(flags.DATA | flags.LEARNING)
def predict(options: dict[str, Any], json: Json = False) -> None:
    """Predict λ* from the two datasets alone."""
    from adaptlam.report.terminal import show_prediction

    options = flags.over_file(options)
    prediction = adaptlam.predict(**options, progress=True)
    if json:
        print(prediction.model_dump_json())
    else:
        show_prediction(prediction)


@app.command()
@flags.with_settings({"Mix": ["lam"]} | flags.DATA | flags.LEARNING | flags.SCORING, seeds=1)
def train(options: dict[str, Any], out: Out, json: Json = False) -> None:
    """Train with a given, a predicted or an adaptive λ, in this process."""
    options = flags.over_file(options)
    _show(adaptlam.train(**options, out=out, progress=True), out, json)


@app.command()
@flags.with_settings(flags.DATA | flags.SCORING | flags.SEARCH | flags.LEARNING)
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
    print(prepared.cost(), flush=True)
    if not dry_run:
        document = Document(prepared.run(), *references)
        show_markdown(document.summary())
        print(f"Tables and figures: {document.write(prepared.path)}")


@app.command()
def download(
    game: Annotated[str, Argument(help="A Procgen game, such as maze.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to put the .tar.xz archive.")],
    suboptimal: Annotated[bool, Option("--suboptimal", help="Not the expert's data.")] = False,
    mirror: Annotated[str | None, Option(metavar="URL", help="Another copy of the set.")] = None,
) -> None:
    """Fetch a gen_dgrl archive (CC BY-NC). Repeating the command resumes it."""
    from adaptlam.data.download import GEN_DGRL, download
    from adaptlam.envs.procgen import GAMES

    game = game.removeprefix("procgen:")
    if game not in GAMES:
        raise InputError(f"There is no game '{game}'. Choose from {', '.join(GAMES)}.")
    kind = "suboptimal" if suboptimal else "expert"
    download(f"{(mirror or GEN_DGRL).rstrip('/')}/{kind}/{game}.tar.xz", out, TerminalProgress())
    print(f"Saved {out}")


@app.command()
def prepare_procgen(
    wheel: Annotated[
        Path | None, Option(metavar="FILE", help="The official wheel, on a node with no network.")
    ] = None,
) -> None:
    """Set up the Procgen engine now, instead of on first use."""
    from adaptlam.envs.procgen import prepare

    print(f"Procgen is ready in {prepare(wheel)}")


@app.command()
def report(
    directory: Annotated[str, Argument(metavar="DIR", help="A finished run.")], json: Json = False
) -> None:
    """Write a run's report.html again and print its summary."""
    from adaptlam.report.page import write_report
    from adaptlam.rundir import RunDir

    run = RunDir(directory)
    write_report(run)
    _show(run.result(), directory, json)


app.command()(service.serve)
app.command()(service.submit)
app.add_typer(service.jobs, name="jobs")


def _show(result: "adaptlam.Result", directory: str | Path, json: bool) -> None:
    from adaptlam.report.terminal import show_result

    if json:
        print(result.model_dump_json())
    else:
        show_result(result, str(directory).rstrip("/"))

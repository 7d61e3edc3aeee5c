"""The commands that make and fetch data."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from adaptlam.cli import flags
from adaptlam.cli.flags import Seed
from adaptlam.errors import InputError, printable
from adaptlam.progress import TerminalProgress


@flags.with_settings(flags.READING)
def collect(
    options: dict[str, Any],
    env: Annotated[
        str, Option(metavar="ID", help="A Gymnasium id, such as Pendulum-v1, or module:Class.")
    ],
    transitions: Annotated[int, Option(help="How many steps to record.")],
    out: Annotated[Path, Option(metavar="FILE", help="A new .npz or .h5 file.")],
    env_arg: Annotated[list[str] | None, Option(metavar="K=V", help=flags.ENV_ARG_HELP)] = None,
    levels: Annotated[str | None, Option(metavar="A-B", help="Procgen's levels.")] = None,
    policy: Annotated[
        str,
        Option(help="random, a run, a policy file, module:function, a log to imitate, or expert."),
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
    from adaptlam.jobs.collect import collect
    from adaptlam.report.dataset import show_dataset
    from adaptlam.settings.data import ReadSettings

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
        reading=ReadSettings.checked(options),
    )
    io.save(data, out)
    show_dataset(summarise(data).model_copy(update={"name": str(out)}))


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
    print(printable(f"Saved {out}"))


def prepare_procgen(
    wheel: Annotated[
        Path | None, Option(metavar="FILE", help="The official wheel, on a node with no network.")
    ] = None,
) -> None:
    """Set up the Procgen engine now, instead of on first use."""
    from adaptlam.envs.procgen import prepare

    print(printable(f"Procgen is ready in {prepare(wheel)}"))

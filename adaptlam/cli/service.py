"""`adaptlam serve`, `adaptlam submit` and `adaptlam jobs`."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import adaptlam
from adaptlam.cli import flags
from adaptlam.cli.flags import Json
from adaptlam.errors import InputError, printable
from adaptlam.progress import TerminalProgress, text_console

if TYPE_CHECKING:
    from adaptlam.service.wire import Job

Server = Annotated[
    str | None, Option(metavar="URL", help="The service. Default: ADAPTLAM_SERVER, or a local one.")
]
JobId = Annotated[str, Argument(metavar="ID", help="As listed.")]
_SEARCH = [name for name in flags.SEARCH["Search"] if name not in ("address", "autoscale")]

jobs = typer.Typer(
    cls=flags.Commands, help="List, follow, cancel, resume, fetch or remove the service's jobs."
)


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8642,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    address: Annotated[
        str | None,
        Option(help="A Ray cluster: http://HEAD:8265, or HOST:PORT on one of its nodes."),
    ] = None,
    storage: Annotated[
        str | None,
        Option(
            metavar="DIR", help="For data and runs; may be s3://BUCKET/PREFIX. Default: in home."
        ),
    ] = None,
    cluster_python: Annotated[
        str | None, Option(metavar="PATH", help="Python on the head, if not at this one's path.")
    ] = None,
    autoscale: Annotated[
        int | None, Option(min=1, max=101, help="The cluster grows: trials at once for each job.")
    ] = None,
    allow_env: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Permit this id or module:Class too. Repeatable."),
    ] = None,
    max_running: Annotated[int, Option(min=1, help="Jobs that run at once.")] = 2,
    max_queue: Annotated[int, Option(min=1, help="Jobs queued or running.")] = 100,
    max_upload_mb: Annotated[int, Option(min=1, help="MiB of one upload.")] = 2048,
    max_disk_mb: Annotated[
        int | None, Option(min=1, help="MiB of all uploads and results. Default: no limit.")
    ] = None,
    max_steps: Annotated[int, Option(min=1, help="Gradient steps of one job, in all.")] = 10**8,
    max_episodes: Annotated[int, Option(min=1, help="Episodes of one job.")] = 10**6,
    small_steps: Annotated[
        int, Option(min=0, help="With no cluster: a job of up to this many steps skips Ray.")
    ] = 20_000,
) -> None:
    """Run the job service, with its page."""
    try:
        import aiohttp_cors  # noqa: F401

        from adaptlam.service import server
        from adaptlam.service.admission import Limits
    except ModuleNotFoundError as error:
        raise InputError(
            f"The service needs {error.name}. Install adaptlam with its extra: '.[service]'."
        ) from None
    server.serve(
        host=host,
        port=port,
        address=address,
        storage=storage,
        python=cluster_python,
        autoscale=autoscale,
        most_running=max_running,
        limits=Limits(
            upload_bytes=max_upload_mb << 20,
            disk_bytes=max_disk_mb and max_disk_mb << 20,
            queue=max_queue,
            steps=max_steps,
            episodes=max_episodes,
            small_steps=small_steps,
        ),
        also_permitted=allow_env or (),
    )


@flags.with_settings(flags.DATA | flags.MIX | flags.SCORING | {"Search": _SEARCH} | flags.LEARNING)
def submit(
    options: dict[str, Any],
    spec: flags.SpecFile = None,
    server: Server = None,
    command: Annotated[
        str | None, Option(metavar="train|tune|assess", help="Default: tune, or as --based-on did.")
    ] = None,
    based_on: Annotated[
        str | None, Option(metavar="ID", help="Start from this job's settings and files.")
    ] = None,
    more_logs: Annotated[
        list[str] | None, Option(metavar="FILE", help="Add this to that job's target. Repeatable.")
    ] = None,
    tried: flags.Tried = None,
    name: Annotated[str, Option(help="A label for the job.")] = "",
    key: Annotated[str | None, Option(help="Repeats with this key make one job.")] = None,
    wait: Annotated[bool, Option("--wait", help="Follow it, and print its result.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Wait, and save its report and policy here.")
    ] = None,
    json: Json = False,
) -> None:
    """Send a job to the service, uploading its datasets."""
    # With an earlier job, these settings are only a part of the whole.
    options = options if based_on and not spec else flags.over_file(options, spec)
    asked: dict[str, Any] = {"command": command, "based_on": based_on, "tried": tried}
    with adaptlam.Client(server) as client:
        job = client.submit(**options, **asked, more_logs=more_logs or None, name=name, key=key)
    if wait or out:
        TerminalProgress().note(f"Job {job.id} is submitted. Ctrl-C leaves it running.")
        follow(job.id, server, out, json)
    else:
        print(job.model_dump_json() if json else job.id)


@jobs.callback(invoke_without_command=True)
def _root(context: typer.Context, server: Server = None, json: Json = False) -> None:
    if context.invoked_subcommand is None:
        list_jobs(server, json=json)
    elif server or json:
        raise InputError(f"Give --server and --json after '{context.invoked_subcommand}'.")


@jobs.command("list")
def list_jobs(
    server: Server = None,
    state: Annotated[str | None, Option(help="Only the jobs in this state.")] = None,
    limit: Annotated[int, Option(min=1, max=10**9, help="How many.")] = 50,
    json: Json = False,
) -> None:
    """List the jobs, newest first. This is the default."""
    from adaptlam.service.wire import JobPage

    wanted: Any = state
    with adaptlam.Client(server) as client:
        found = list(islice(client.jobs(wanted), limit))
    if json:
        print(JobPage(jobs=found, next=None).model_dump_json(exclude={"next"}))
    else:
        _table(found)


@jobs.command()
def show(job_id: JobId, server: Server = None, json: Json = False) -> None:
    """Print a job's state."""
    _one(adaptlam.Client(server).job(job_id), json)


@jobs.command()
def logs(job_id: JobId, server: Server = None) -> None:
    """Print a job's log."""
    print(printable(adaptlam.Client(server).logs(job_id)), end="")


@jobs.command()
def cancel(job_id: JobId, server: Server = None, json: Json = False) -> None:
    """Stop a job, keeping its finished trials."""
    _one(adaptlam.Client(server).cancel(job_id), json)


@jobs.command()
def resume(job_id: JobId, server: Server = None, json: Json = False) -> None:
    """Queue a failed or cancelled job again."""
    _one(adaptlam.Client(server).resume(job_id), json)


@jobs.command()
def remove(
    job_ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="As listed.")] = None,
    unused: Annotated[bool, Option("--unused", help="The uploads that no job uses.")] = False,
    server: Server = None,
) -> None:
    """Remove jobs for good, with their results and the uploads that no other job uses."""
    if not (job_ids or unused):
        raise InputError("Name the jobs to remove, or give --unused.")
    with adaptlam.Client(server) as client:
        for job_id in job_ids or ():
            client.remove(job_id)
            print(f"Removed job {job_id}.")
        if unused:
            print(f"Unused uploads removed: {client.remove_unused()}.")


@jobs.command()
def export(
    job_id: JobId,
    out: Annotated[Path, Option(metavar="FILE", help="A new .onnx file.")],
    guard: Annotated[bool, Option(help="Flag NaN, and observations outside the range.")] = True,
    max_change: Annotated[
        str | None, Option(metavar="X[,Y]", help="The most that actions may change in a step.")
    ] = None,
    server: Server = None,
) -> None:
    """Save a job's policy as a guarded ONNX file."""
    adaptlam.Client(server).export(job_id, out, guard=guard, max_change=max_change)
    print(printable(f"Wrote {out}."))


@jobs.command("wait")
def follow(
    job_id: JobId,
    server: Server = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Save its report and policy.")] = None,
    json: Json = False,
) -> None:
    """Wait for a job to end, and print its result."""
    from adaptlam.report.terminal import show_assessment, show_result
    from adaptlam.runs.assessment import Assessment

    progress, stages = TerminalProgress(), [""]

    def tell(job: "Job") -> None:
        if (stage := job.stage or job.state.capitalize()) != stages[-1]:
            stages.append(stage)
            progress.note(stage)

    with adaptlam.Client(server) as client:
        result = client.wait(job_id, on_change=tell)
        if out:
            client.fetch(job_id, out)
    if json:
        print(result.model_dump_json())
        return
    if isinstance(result, Assessment):
        return show_assessment(result)
    show_result(result, str(out) if out else None)
    if not out:
        print(f"\nFor the report and the policy: adaptlam jobs wait {job_id} --out DIR")


def _one(job: "Job", json: bool) -> None:
    if json:
        print(job.model_dump_json())
        return
    _table([job])
    if job.error:
        print(printable(job.error))


def _outcome(job: "Job") -> str:
    return job.state + ", may break the cost limit" * (job.within_limit is False)


def _table(found: list["Job"]) -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("Id", "State", "Submitted", "Predicted", "Searched", "Policy", "Name"):
        table.add_column(heading, no_wrap=heading in ("Id", "Submitted"), overflow="fold")
    for job in found:
        stage = f"{job.stage}, {job.share:.0%}" if job.share is not None else job.stage
        lambdas = job.predicted, job.searched, job.policy_lambda
        table.add_row(
            job.id,
            stage if stage and job.state == "running" else _outcome(job),
            f"{job.submitted.astimezone():%m-%d %H:%M}",
            *("–" if lam is None else f"{lam:.2f}" for lam in lambdas),
            job.name,
        )
    text_console().print(table if found else "No jobs yet.")

"""`adaptlam history` and its subcommands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from adaptlam import files
from adaptlam.cli.flags import Commands, Json
from adaptlam.errors import InputError, printable

app = typer.Typer(
    cls=Commands, help="List, export or remove the past jobs that calibrate predictions."
)


@app.callback(invoke_without_command=True)
def _root(context: typer.Context, json: Json = False) -> None:
    if context.invoked_subcommand is None:
        show(json)


@app.command("list")
def show(json: Json = False) -> None:
    """List the entries, oldest first. This is the default."""
    from adaptlam.prediction.history import entries
    from adaptlam.prediction.history.store import SqliteHistory
    from adaptlam.report.terminal import show_history

    store = SqliteHistory()
    if json:
        print(entries.to_text(store.entries()), end="")
    else:
        show_history(store.entries(), store.path)


@app.command()
def export(
    out: Annotated[Path, Argument(metavar="FILE", help="A new JSON file, for --history.")],
) -> None:
    """Write the history to a file, to share it or to repeat a prediction."""
    from adaptlam.prediction.history import entries
    from adaptlam.prediction.history.store import SqliteHistory

    if out.exists() or not out.parent.is_dir():
        raise InputError(f"{out} exists already, or its folder does not. Choose another file.")
    found = SqliteHistory().entries()
    files.write(out, entries.to_text(found))
    print(printable(f"Entries written to {out}: {len(found)}"))


@app.command()
def remove(
    ids: Annotated[list[str] | None, Argument(metavar="ID...", help="As listed.")] = None,
    everything: Annotated[bool, Option("--all", help="Empty the history.")] = False,
) -> None:
    """Forget jobs. Their run directories stay."""
    from adaptlam.prediction.history.store import SqliteHistory

    if bool(ids) == everything:
        raise InputError("Name the entries to remove, or give --all, but not both.")
    store = SqliteHistory()
    chosen = list(dict.fromkeys(ids or [entry.id for entry in store.entries()]))
    store.remove(chosen)
    print(f"Entries removed: {len(chosen)}")

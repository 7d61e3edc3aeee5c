"""A population's latest generations in the run directory, for resuming."""

import io
import re
import zipfile
from typing import TYPE_CHECKING

from adaptlam.progress import Progress
from adaptlam.runs import migrations
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.trials import TrialLog
from tuners.history import History

if TYPE_CHECKING:
    from tuners.population import Snapshot

# The one before the latest is there to fall back on.
KEPT = 2
_FOLDER, _RECORD = "generations", "history.json"


def keep(run: RunDir, snapshot: "Snapshot") -> None:
    content = io.BytesIO()
    # One file is written whole or not at all, and a zip file carries checksums.
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(_RECORD, migrations.dump(TrialLog(rows=snapshot.history.rows)))
        for member, state in enumerate(snapshot.states):
            for name, file in state.items():
                archive.writestr(f"{member}/{name}", file)
    run.folder.write(f"{_FOLDER}/{snapshot.round}.zip", content.getvalue())
    run.folder.remove(f"{_FOLDER}/{snapshot.round - KEPT}.zip")


def latest(run: RunDir, progress: Progress) -> "Snapshot | None":
    folder = run.folder.child(_FOLDER)
    rounds = [int(name[:-4]) for name in folder.names() if re.fullmatch(r"\d+\.zip", name)]
    for number in sorted(rounds, reverse=True):
        try:
            snapshot = _parse(folder.read(f"{number}.zip") or b"")
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError):
            progress.note(f"Warning: {folder}/{number}.zip is damaged, so it is trained again.")
            continue
        progress.note(f"Going on after generation {number}.")
        return snapshot
    return None


def discard(run: RunDir) -> None:
    run.folder.remove(_FOLDER)


def _parse(content: bytes) -> "Snapshot":
    from tuners.population import Snapshot

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        history = History(migrations.parse(archive.read(_RECORD), TrialLog).rows)
        states: list[dict[str, bytes]] = [{} for _ in history.final_rows()]
        for path in archive.namelist():
            if path != _RECORD:
                member, name = path.split("/")
                states[int(member)][name] = archive.read(path)
    return Snapshot(history, states)

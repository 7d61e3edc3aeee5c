"""A population's latest generations in the run directory, for resuming."""

import json
import re
from typing import TYPE_CHECKING

from adaptlam.progress import Progress
from adaptlam.runs import archives, migrations
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.trials import TrialLog
from tuners.history import History

if TYPE_CHECKING:
    from tuners.population import Snapshot

# The one before the latest is there to fall back on.
KEPT = 2
_FOLDER, _RECORD, _SCHEDULER = "generations", "history.json", "scheduler.json"


def keep(run: RunDir, snapshot: "Snapshot") -> None:
    files = {
        _RECORD: migrations.dump(TrialLog(rows=snapshot.history.rows)).encode(),
        _SCHEDULER: json.dumps(snapshot.scheduler).encode(),
    }
    for member, state in enumerate(snapshot.states):
        files |= {f"{member}/{name}": file for name, file in state.items()}
    run.folder.write(f"{_FOLDER}/{snapshot.round}.zip", archives.pack(files))
    run.folder.remove(f"{_FOLDER}/{snapshot.round - KEPT}.zip")


def latest(run: RunDir, progress: Progress) -> "Snapshot | None":
    folder = run.folder.child(_FOLDER)
    rounds = [int(name[:-4]) for name in folder.names() if re.fullmatch(r"\d+\.zip", name)]
    for number in sorted(rounds, reverse=True):
        try:
            snapshot = _parse(folder.read(f"{number}.zip") or b"")
        except (KeyError, ValueError):
            progress.note(f"Warning: {folder}/{number}.zip is damaged, so it is trained again.")
            continue
        progress.note(f"Going on after generation {number}.")
        return snapshot
    return None


def discard(run: RunDir) -> None:
    run.folder.remove(_FOLDER)


def _parse(content: bytes) -> "Snapshot":
    from tuners.population import Snapshot

    files = archives.unpack(content)
    history = History(migrations.parse(files.pop(_RECORD), TrialLog).rows)
    # Release 0.1.0 stored none.
    scheduler = json.loads(files.pop(_SCHEDULER, b"null"))
    states: list[dict[str, bytes]] = [{} for _ in history.final_rows()]
    for path, file in files.items():
        member, name = path.split("/")
        states[int(member)][name] = file
    return Snapshot(history, states, scheduler)

"""Unfinished training in the run directory: running trials, and a population's generations."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from adaptlam.progress import Progress
from adaptlam.runs import migrations, rundir
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.trials import TrialLog, TrialPoints
from tuners.checkpoints import Checkpoint
from tuners.history import History

_POINTS, _ROWS, _STATE = "points.json", "rows.json", "state/"
if TYPE_CHECKING:
    from tuners.population import Snapshot

# The one before the latest is there to fall back on.
KEPT_GENERATIONS = 2
_GENERATIONS, _RECORD, _SCHEDULER = "generations", "history.json", "scheduler.json"


@dataclass(frozen=True)
class Checkpoints:
    """The latest checkpoint of each trial of the stage that writes `record`."""

    run: RunDir
    record: str
    progress: Progress

    def keep(self, checkpoint: Checkpoint) -> None:
        files = {
            _POINTS: migrations.dump(TrialPoints(points=checkpoint.points)).encode(),
            _ROWS: migrations.dump(TrialLog(rows=checkpoint.rows)).encode(),
        }
        files |= {_STATE + name: content for name, content in checkpoint.state.items()}
        self.run.folder.write(self._name(checkpoint.trial), zipped(files))

    def read(self) -> list[Checkpoint]:
        found = []
        for trial in self._trials():
            try:
                found.append(self._parse(trial))
            except (ValueError, KeyError):
                name = f"{self.run}/{self._name(trial)}"
                self.progress.note(f"Warning: {name} is damaged, so its steps are taken again.")
        return found

    def drop(self, trial: int) -> None:
        self.run.folder.remove(self._name(trial))

    def _parse(self, trial: int) -> Checkpoint:
        files = unzipped(self.run.folder.read(self._name(trial)) or b"")
        return Checkpoint(
            trial,
            migrations.parse(files.pop(_POINTS), TrialPoints).points,
            migrations.parse(files.pop(_ROWS), TrialLog).rows,
            {name.removeprefix(_STATE): content for name, content in files.items()},
        )

    def _trials(self) -> list[int]:
        names = self.run.folder.child(rundir.CHECKPOINTS).names()
        found = (re.fullmatch(rf"{self._stage}-(\d+)\.zip", name) for name in names)
        return sorted(int(match[1]) for match in found if match)

    @property
    def _stage(self) -> str:
        return self.record.removesuffix(".json")

    def _name(self, trial: int) -> str:
        return f"{rundir.CHECKPOINTS}/{self._stage}-{trial}.zip"


def keep_generation(run: RunDir, snapshot: "Snapshot") -> None:
    files = {
        _RECORD: migrations.dump(TrialLog(rows=snapshot.history.rows)).encode(),
        _SCHEDULER: json.dumps(snapshot.scheduler).encode(),
    }
    for member, state in enumerate(snapshot.states):
        files |= {f"{member}/{name}": file for name, file in state.items()}
    run.folder.write(f"{_GENERATIONS}/{snapshot.round}.zip", zipped(files))
    run.folder.remove(f"{_GENERATIONS}/{snapshot.round - KEPT_GENERATIONS}.zip")


def latest_generation(run: RunDir, progress: Progress) -> "Snapshot | None":
    folder = run.folder.child(_GENERATIONS)
    rounds = [int(name[:-4]) for name in folder.names() if re.fullmatch(r"\d+\.zip", name)]
    for number in sorted(rounds, reverse=True):
        try:
            snapshot = _snapshot(folder.read(f"{number}.zip") or b"")
        except (KeyError, ValueError):
            progress.note(f"Warning: {folder}/{number}.zip is damaged, so it is trained again.")
            continue
        progress.note(f"Going on after generation {number}.")
        return snapshot
    return None


def discard_generations(run: RunDir) -> None:
    run.folder.remove(_GENERATIONS)


def _snapshot(content: bytes) -> "Snapshot":
    from tuners.population import Snapshot

    files = unzipped(content)
    history = History(migrations.parse(files.pop(_RECORD), TrialLog).rows)
    # Release 0.1.0 stored none.
    scheduler = json.loads(files.pop(_SCHEDULER, b"null"))
    states: list[dict[str, bytes]] = [{} for _ in history.final_rows()]
    for path, file in files.items():
        member, name = path.split("/")
        states[int(member)][name] = file
    return Snapshot(history, states, scheduler)


def zipped(files: Mapping[str, bytes]) -> bytes:
    """One file is written whole or not at all, and carries checksums."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, file in files.items():
            archive.writestr(name, file)
    return content.getvalue()


def unzipped(content: bytes) -> dict[str, bytes]:
    """Raises `ValueError` if it is damaged."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(error) from None

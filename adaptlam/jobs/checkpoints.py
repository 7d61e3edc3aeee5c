"""Unfinished training in the run directory: a stage's running trials, and the pilots."""

import re
from dataclasses import dataclass

from adaptlam.progress import Advance, Progress
from adaptlam.runs import archives, migrations, rundir
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.trials import TrialLog, TrialPoints
from adaptlam.training.build import AnyPack
from tuners.checkpoints import Checkpoint, Pacer

_POINTS, _ROWS, _STATE = "points.json", "rows.json", "state/"
_PACK = "pack.safetensors"
PILOT_PARTS = 10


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
        self.run.folder.write(self._name(checkpoint.trial), archives.pack(files))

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
        files = archives.unpack(self.run.folder.read(self._name(trial)) or b"")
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

    def train(self, pack: AnyPack, steps: int, advance: Advance) -> None:
        """Bring a stage's only pack to `steps`, going on from its checkpoint if there is one."""
        for checkpoint in self.read():
            pack.restore(checkpoint.state[_PACK])
            advance(pack.step)
        pacer = Pacer()
        while pack.step < steps:
            pack.train(part_end(pack.step, steps, PILOT_PARTS) - pack.step, advance, pacer.deadline)
            if pacer.begin_if_due():
                self.keep(Checkpoint(0, [], [], {_PACK: pack.state()}))
                pacer.end()


def part_of(step: int, steps: int, parts: int) -> int:
    """Which of `parts` equal parts of `steps`, counted from 1, holds a step counted from 0."""
    return -(-(step + 1) * parts // steps)


def part_end(step: int, steps: int, parts: int) -> int:
    return part_of(step, steps, parts) * steps // parts

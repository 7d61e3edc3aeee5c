"""The state of an unfinished trial, and when it is worth keeping."""

import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tuners.history import Point, Row
from tuners.objective import Objective

# Leaves room, within 30 s, for the step that is under way and for the checkpoint itself.
LONGEST_SECONDS = 25.0
# Of the time between two checkpoints, the most that one should take.
COST_SHARE = 0.02
# What a checkpoint is taken to cost until one has been timed.
FIRST_COST_SECONDS = 0.01

State = dict[str, bytes]
"""The files that an objective saves."""


@dataclass(frozen=True)
class Checkpoint:
    """All that is needed to go on with a trial, or with a population's member in one round."""

    trial: int
    points: list[Point]
    """The trial's. For a member, that of each round that led here, and of this round."""
    rows: list[Row]
    """The rounds that the trial has finished. For a member, only this one, if it is finished."""
    state: State = field(repr=False)


class CheckpointStore(Protocol):
    """Keeps the latest checkpoint of each trial, where it outlives this process."""

    def read(self) -> list[Checkpoint]: ...

    def keep(self, checkpoint: Checkpoint) -> None: ...

    def drop(self, trial: int) -> None: ...


class Latest:
    """The latest checkpoint of each trial: in memory for when a worker dies, and in any `store`."""

    def __init__(self, store: CheckpointStore | None = None) -> None:
        self._store = store
        self.by_trial = {} if store is None else {found.trial: found for found in store.read()}

    def keep(self, checkpoint: Checkpoint) -> None:
        self.by_trial[checkpoint.trial] = checkpoint
        if self._store is not None:
            self._store.keep(checkpoint)

    def drop(self, trial: int) -> None:
        if self.by_trial.pop(trial, None) and self._store is not None:
            self._store.drop(trial)


class Pacer:
    """Spaces checkpoints so that they cost a small share of the time, and bound what is lost."""

    def __init__(self) -> None:
        # Read here, so that a worker keeps the pace of the process that sent it this.
        self._longest, self._share, self._cost = LONGEST_SECONDS, COST_SHARE, FIRST_COST_SECONDS
        self._began: float | None = None
        self.restart()

    def restart(self) -> None:
        """Nothing done before now can be lost."""
        self._since, self._began = time.monotonic(), None

    @property
    def deadline(self) -> float:
        """By `time.monotonic`, when the next checkpoint must begin whatever it costs."""
        return self._since + self._longest

    def begin_if_due(self) -> bool:
        """Whether to keep a checkpoint now. If so, call `end` when it has been stored."""
        now = time.monotonic()
        due = now - self._since >= min(self._cost / self._share, self._longest)
        self._began = now if due else None
        return due

    def end(self) -> None:
        if self._began is not None:
            self._cost = time.monotonic() - self._began
            self.restart()


def state_of(objective: Objective) -> State:
    with tempfile.TemporaryDirectory() as scratch:
        objective.save(Path(scratch))
        return {file.name: file.read_bytes() for file in Path(scratch).iterdir()}


def restore(objective: Objective, state: State) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in state.items():
            Path(scratch, name).write_bytes(content)
        objective.load(Path(scratch))

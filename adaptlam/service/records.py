"""The jobs, in SQLite. A job is on disk before its submission is answered."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, JsonValue

from adaptlam.data.short_names import as_list
from adaptlam.errors import InputError, StorageError
from adaptlam.runs.rundir import RunDir
from adaptlam.service.layout import Order, StoragePaths
from adaptlam.service.wire import ACTIVE, Command, Job, RefusalError, State
from adaptlam.settings.plant import is_simulator
from adaptlam.settings.spec import TUNE_SETTINGS, make_spec

FORMAT = 2
# In the column of states, for a job whose files are being removed.
_REMOVED = "removed"
_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, key TEXT UNIQUE,
    state TEXT NOT NULL, record TEXT NOT NULL
);
CREATE INDEX by_state ON jobs (state, number);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# In format 1, fqe_steps also chose the scorer.
_TO_FORMAT_2 = """
BEGIN;
UPDATE jobs SET record = json_set(record, '$.options.score_by', 'fitted-q')
    WHERE json_extract(record, '$.options.fqe_steps')
    AND json_extract(record, '$.options.score_by') IS NULL;
PRAGMA user_version = 2;
COMMIT;
"""


class JobRecord(BaseModel):
    job: Job
    options: dict[str, JsonValue]
    storage: str
    """Where its files are, even if the service has since been given other storage."""
    crashes: int = 0
    cancelling: bool = False
    small: bool = False
    """Ray would cost it more time than it saves."""
    policy_of: str | None = None
    """The job whose policy it assesses."""
    tried: str | None = None

    @property
    def datasets(self) -> list[str]:
        named = [*as_list(self.options["target"]), *as_list(self.options["source"])]
        return [name for name in named if not is_simulator(name)]

    @property
    def trains_by(self) -> Command:
        """What a job that is based on it does, unless told."""
        searches = self.job.command == "tune" or self.options.keys() & TUNE_SETTINGS
        return "tune" if searches else "train"

    @property
    def submission(self) -> str:
        """Its latest attempt's name in Ray."""
        return f"adaptlam-{self.job.id}-{self.job.attempts}"

    @property
    def files(self) -> RunDir:
        """What the service and the job hand each other."""
        return StoragePaths(self.storage).job(self.job.id)

    @property
    def run(self) -> RunDir:
        return StoragePaths(self.storage).run(self.job.id)

    def order(self, placement: dict[str, Any]) -> Order:
        """`placement` has the settings of a search's trials that are the service's to give."""
        job = self.job
        return Order(
            command=job.command,
            options=self.options | (placement if job.command == "tune" else {}),
            file_names=job.file_names,
            policy_of=self.policy_of,
            tried=self.tried,
        )

    def changed(self, **changes: Any) -> "JobRecord":
        """With new values for its own fields, or for its job's."""
        own = {name: changes.pop(name) for name in list(changes) if name in JobRecord.model_fields}
        return self.model_copy(update=own | {"job": self.job.model_copy(update=changes)})

    def ended(self, state: State, **news: Any) -> "JobRecord":
        rest = {"stage": None, "share": None, "cancelling": False}
        return self.changed(state=state, finished=datetime.now(UTC), **rest, **news)

    def cancelled(self) -> "JobRecord":
        """A running job stays so until its process has stopped."""
        if (state := self.job.state) in ("succeeded", "failed"):
            raise RefusalError(409, f"The job has {state}, so there is nothing to cancel.")
        if state == "running":
            return self.changed(cancelling=True, stage="Stopping", share=None)
        return self.ended("cancelled") if state == "queued" else self

    def resumed(self) -> "JobRecord":
        if self.job.state == "succeeded" or self.cancelling:
            raise RefusalError(
                409, "Only a failed or cancelled job can be resumed, once it has ended."
            )
        if self.job.state in ("failed", "cancelled"):
            return self.changed(state="queued", error=None, finished=None, crashes=0)
        return self


class Records:
    """For the threads of one process. Reading never waits for a write to reach the disk."""

    def __init__(self, path: Path, most_active: int) -> None:
        self._path, self._most_active = path, most_active
        self._locks = threading.RLock(), threading.RLock()
        with self._reported():
            self._reader, self._writer = (
                sqlite3.connect(path, check_same_thread=False) for _ in range(2)
            )
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.execute("PRAGMA synchronous = FULL")
            (version,) = self._writer.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._writer.executescript(_SCHEMA)
            elif version == 1:
                self._writer.executescript(_TO_FORMAT_2)
        if version > FORMAT:
            raise InputError(f"{path} has format {version}, not {FORMAT}. Upgrade adaptlam.")

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def get(self, job_id: str) -> JobRecord:
        for record in self._select("WHERE id = ?", job_id):
            return record
        raise RefusalError(404, "There is no such job. List the jobs for their ids.")

    def page(self, limit: int, before: str | None, state: State | None) -> list[JobRecord]:
        older = "number < (SELECT number FROM jobs WHERE id = ?1)"
        where = f"WHERE (?1 IS NULL OR {older}) AND (?2 IS NULL OR state = ?2)"
        start = before and self.get(before).job.id
        return self._select(f"{where} ORDER BY number DESC LIMIT ?3", start or None, state, limit)

    def in_state(self, state: State) -> list[JobRecord]:
        """The oldest first."""
        return self._select("WHERE state = ? ORDER BY number", state)

    def counts(self) -> dict[str, int]:
        found = self._rows("SELECT state, COUNT(*) FROM jobs GROUP BY state")
        return {state: dict(found).get(state, 0) for state in get_args(State)}

    def every(self) -> list[JobRecord]:
        return self._select("")

    def add(self, new: JobRecord, key: str | None, check: Callable[[], None]) -> JobRecord:
        """`new`, or the job that was submitted before under its idempotency key."""
        with self._writing() as database:
            for earlier in self._select("WHERE key = ?", key):
                same_settings = make_spec(earlier.options) == make_spec(new.options)
                asked = {(r.job.name, r.job.command, r.policy_of, r.tried) for r in (earlier, new)}
                if not same_settings or len(asked) > 1:
                    raise RefusalError(409, "That key was used for another job. Use a new key.")
                return earlier
            self._check_room()
            check()
            values = new.job.id, key, new.job.state, new.model_dump_json()
            database.execute("INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?)", values)
        return new

    def update(self, job_id: str, change: Callable[[JobRecord], JobRecord]) -> JobRecord:
        """`change` sees the latest record, and no other change comes between."""
        with self._writing() as database:
            new = change(old := self.get(job_id))
            if new.job.state in ACTIVE and old.job.state not in ACTIVE:
                self._check_room()
            if new != old:
                values = new.job.state, new.model_dump_json(), job_id
                database.execute("UPDATE jobs SET state = ?, record = ? WHERE id = ?", values)
        return new

    def mark_removed(self, job_id: str) -> None:
        """From now on only `marked_removed` finds it."""
        with self._writing() as database:
            if any(record.job.id == job_id for record in self.marked_removed()):
                return
            if (state := self.get(job_id).job.state) in ACTIVE:
                raise RefusalError(
                    409, f"The job is {state}. Cancel it, and remove it once it has stopped."
                )
            for other in (record for own in ACTIVE for record in self.in_state(own)):
                if other.policy_of == job_id:
                    raise RefusalError(
                        409, f"Job {other.job.id} is assessing its policy. Wait for that."
                    )
            database.execute(
                f"UPDATE jobs SET state = '{_REMOVED}', key = NULL WHERE id = ?", [job_id]
            )

    def marked_removed(self) -> list[JobRecord]:
        rows = self._rows("SELECT record FROM jobs WHERE state = ?", _REMOVED)
        return [JobRecord.model_validate_json(text) for (text,) in rows]

    def forget(self, job_id: str) -> None:
        """An error may quote the logs, and SQLite would leave it in a free page or in its log."""
        with self._locks[1], self._locks[0], self._reported():
            with self._writer:
                self._writer.execute("DELETE FROM jobs WHERE id = ?", [job_id])
            self._writer.execute("VACUUM")
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _check_room(self) -> None:
        counts = self.counts()
        if sum(counts[state] for state in ACTIVE) >= self._most_active:
            raise RefusalError(
                429,
                f"The queue is full, at {self._most_active} jobs. Try again when one has ended.",
            )

    def _select(self, clause: str, *values: object) -> list[JobRecord]:
        kept = f"SELECT * FROM jobs WHERE state != '{_REMOVED}'"
        rows = self._rows(f"SELECT record FROM ({kept}) {clause}", *values)
        return [JobRecord.model_validate_json(text) for (text,) in rows]

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._locks[0], self._reported():
            return self._reader.execute(query, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._locks[1], self._reported(), self._writer:
            yield self._writer

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StorageError(
                f"The job records in {self._path} cannot be used: {error}. Make room or mend that."
            ) from None

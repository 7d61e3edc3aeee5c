"""The user's history of jobs, in SQLite."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from pydantic import ValidationError

from adaptlam.errors import InputError
from adaptlam.files import home
from adaptlam.prediction.history.entries import FORMAT, READABLE, Entry

PATIENCE_SECONDS = 30


class HistoryStore(Protocol):
    """Where a job finds earlier jobs and leaves its own entry. Its `str` says where that is."""

    def entries(self) -> list[Entry]: ...

    def add(self, entry: Entry) -> None: ...


class SqliteHistory:
    """Any number of processes may share one. Reading never creates it."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or home() / "history.db"

    def __str__(self) -> str:
        return str(self.path)

    def entries(self) -> list[Entry]:
        """From the oldest to the newest."""
        if not self.path.exists():
            return []
        with self._transaction(writing=False) as database:
            if not self._is_set_up(database):
                return []
            rows = database.execute("SELECT entry FROM jobs ORDER BY rowid")
            return [Entry.model_validate_json(text) for (text,) in rows]

    def add(self, entry: Entry) -> None:
        """A job that is run again replaces its earlier entry."""
        with self._transaction(writing=True) as database:
            database.execute("REPLACE INTO jobs VALUES (?, ?)", (entry.id, entry.model_dump_json()))

    def remove(self, ids: Sequence[str]) -> None:
        """All of them, or none if one is unknown."""
        known = {entry.id for entry in self.entries()}
        if unknown := [name for name in ids if name not in known]:
            raise InputError(
                f"The history has no entry '{unknown[0]}', so nothing was removed. "
                "'adaptlam history' lists the ids."
            )
        if ids:
            with self._transaction(writing=True) as database:
                database.executemany("DELETE FROM jobs WHERE id = ?", [(name,) for name in ids])

    def _is_set_up(self, database: sqlite3.Connection) -> bool:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version not in (0, *READABLE):
            raise InputError(
                f"{self.path} has history format {version}, not {FORMAT}. Upgrade adaptlam."
            )
        return bool(version)

    @contextmanager
    def _transaction(self, writing: bool) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self.path, PATIENCE_SECONDS, isolation_level=None)
            with closing(connection) as database, database:
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                if writing and not self._is_set_up(database):
                    database.execute("CREATE TABLE jobs (id TEXT PRIMARY KEY, entry TEXT NOT NULL)")
                if writing:
                    database.execute(f"PRAGMA user_version = {FORMAT}")
                yield database
        except (sqlite3.Error, OSError, ValidationError) as error:
            reason = "an entry is damaged" if isinstance(error, ValidationError) else error
            raise InputError(
                f"The history {self.path} cannot be used: {reason}. Move it away, set "
                "ADAPTLAM_HOME, or pass --history none."
            ) from None

"""Removing jobs and uploads, and the limit on what the storage holds.

A job is marked before its files go, and its record goes last. So a removal that is cut short is
finished at the next start, and never touches what another job uses.
"""

import re

from adaptlam.errors import StorageError
from adaptlam.prediction.history.store import SqliteHistory
from adaptlam.runs.storage.folder import Folder
from adaptlam.service.context import Context
from adaptlam.service.layout import StoragePaths
from adaptlam.service.records import JobRecord, Records
from adaptlam.service.wire import RefusalError

# Any other file in the data folder is the operator's.
_UPLOAD = re.compile("[0-9a-f]{64}")


def remove_job(context: Context, job_id: str) -> None:
    with context.files:
        context.records.mark_removed(job_id)
        finish(context.records)


def finish(records: Records) -> None:
    for record in records.marked_removed():
        storage, history = StoragePaths(record.storage), SqliteHistory()
        for name in filter(_UPLOAD.fullmatch, set(record.datasets) - _in_use(records, storage)):
            _remove(storage.data, name)
        history.remove([e.id for e in history.entries() if e.name == record.run.folder.location])
        for folder in ("runs", "jobs"):
            _remove(storage.root.child(folder), record.job.id)
        records.forget(record.job.id)


def remove_unused(context: Context) -> int:
    """The uploads that no job has, as after a refused submission. Returns how many."""
    with context.files:
        uploads = set(filter(_UPLOAD.fullmatch, context.storage.data.names()))
        for name in (unused := uploads - _in_use(context.records, context.storage)):
            _remove(context.storage.data, name)
    return len(unused)


def add_job(context: Context, new: JobRecord, key: str | None) -> JobRecord:
    with context.files:
        # They may have been removed while the job was checked.
        for name in new.datasets:
            context.storage.dataset(name)
        return context.records.add(new, key, lambda: check_room(context))


def check_room(context: Context, more: int = 0) -> None:
    """`more` bytes are about to be stored."""
    if (limit := context.rules.limits.disk_bytes) and (
        used := context.storage.used()
    ) + more > limit:
        wanted = f", and this needs {more / 2**20:,.1f}" if more else ""
        raise RefusalError(
            507,
            f"The service is full: it holds {used / 2**20:,.1f} of its {limit / 2**20:,.1f} MiB"
            f"{wanted}. Remove old jobs or unused uploads, or ask its operator for more room.",
        )


def _in_use(records: Records, storage: StoragePaths) -> set[str]:
    here = (record for record in records.every() if record.storage == storage.root.location)
    return {name for record in here for name in record.datasets}


def _remove(folder: Folder, name: str) -> None:
    folder.remove(name)
    if folder.size(name) or folder.child(name).used():
        raise StorageError(f"{folder}/{name} cannot be removed. Mend that, and remove it again.")

"""One attempt at a job. Ray runs it on the head as `python -m adaptlam.service.runner ID`."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from adaptlam.errors import InputError, RunError, StorageError
from adaptlam.prediction.history import entries
from adaptlam.prediction.history.entries import Entry
from adaptlam.progress import Advance, Progress, clock
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.storage.folder import BusyError
from adaptlam.service import layout, orders
from adaptlam.service.layout import Order, Stage, StoragePaths
from adaptlam.training.allocator import keep_freed_memory

REPORT_EVERY_SECONDS = 1.0


class StoredProgress(Progress):
    """The log and the stage, kept where they outlive the cluster."""

    def __init__(self, job: RunDir) -> None:
        self._job, self._log = job, (job.folder.read(layout.LOG) or b"").decode()

    @contextmanager
    def stage(self, title: str, total: float, completed: float = 0) -> Iterator[Advance]:
        started, reported = time.monotonic(), -REPORT_EVERY_SECONDS

        def advance(amount: float) -> None:
            nonlocal completed, reported
            completed += amount
            if time.monotonic() - reported >= REPORT_EVERY_SECONDS:
                reported = time.monotonic()
                with suppress(StorageError):
                    share = round(min(completed / total, 1), 3)
                    self._job.write(layout.PROGRESS, Stage(title=title, share=share))

        self.note(f"{title}...")
        advance(0)
        yield advance
        self.note(f"{title}: done in {clock(time.monotonic() - started)}")

    def note(self, message: str) -> None:
        line = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {message}\n"
        self._log += line.encode(errors="replace").decode()
        with suppress(StorageError):
            self._job.folder.write(layout.LOG, self._log)


@dataclass(frozen=True)
class JobHistory:
    """The history lives with the service, which may be on another machine."""

    job: RunDir

    def __str__(self) -> str:
        return "the service's history"

    def entries(self) -> list[Entry]:
        with self.job.folder.fetched(layout.HISTORY) as file:
            return entries.read(file)

    def add(self, entry: Entry) -> None:
        self.job.folder.write(layout.ENTRY, entries.to_text([entry]))


def perform(storage: StoragePaths, job_id: str, progress: Progress, address: str | None) -> None:
    job = storage.job(job_id)
    if (order := job.read(layout.ORDER, Order)) is None:
        raise InputError(
            f"The cluster's head does not see {storage.root}. Give the service --storage on a "
            "shared file system, or s3://BUCKET/PREFIX."
        )
    orders.perform(storage, order, storage.run(job_id), JobHistory(job), progress, address)


def attempt(location: str, job_id: str, address: str | None = None) -> tuple[int, str]:
    """Its exit status, and the line that says why it failed.

    Trials run on the Ray at `address`, or with none, in this process.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keep_freed_memory()
    if address is None:
        # Submissions are checked on these same cores, and someone is waiting for each.
        os.nice(10)
    progress = Progress()
    try:
        storage = StoragePaths(location)
        progress = StoredProgress(storage.job(job_id))
        perform(storage, job_id, progress, address)
        return 0, ""
    except KeyboardInterrupt:
        progress.note("Stopped.")
        return 130, ""
    except BusyError:
        return layout.BUSY, ""
    except (InputError, RunError, OSError) as error:
        reason = str(error)
    except Exception as error:
        progress.note(traceback.format_exc())
        reason = f"{type(error).__name__}: {error}"
    progress.note(line := f"{layout.ERROR}{' '.join(reason.split())}")
    return layout.FAILED, line


if __name__ == "__main__":
    code, line = attempt(
        os.environ[layout.STORAGE_VARIABLE], sys.argv[1], os.environ["RAY_ADDRESS"]
    )
    # Ray hands the service the last lines, also when the storage is what failed.
    print(line, flush=True)
    sys.exit(code)

"""The Ray that the service hands its jobs to: a cluster, or one of its own."""

import logging
import os
import shlex
import sys
import time
from collections.abc import Sequence

from adaptlam.files import home
from adaptlam.service import layout
from adaptlam.service.records import JobRecord
from tuners.cluster import jobs_address
from tuners.errors import ClusterError
from tuners.head import Head
from tuners.jobs import Jobs, Status, cluster_token

# A local Ray that has failed for this long is replaced, though its process is still there.
PATIENCE_SECONDS = 45
log = logging.getLogger("adaptlam.service")


class Joined:
    """A cluster is its operator's to bring back."""

    def __init__(self, address: str, python: str) -> None:
        self._jobs, self._python = Jobs(jobs_address(address), cluster_token()), python
        self._jobs.check()

    def prepare(self) -> None:
        """It is running already."""

    def submit(self, record: JobRecord) -> None:
        _submit(self._jobs, self._python, record)

    def statuses(self, records: Sequence[JobRecord]) -> list[Status | None]:
        return _statuses(self._jobs, records)

    def stop(self, record: JobRecord) -> None:
        self._jobs.stop(record.submission)

    def close(self) -> None:
        self._jobs.close()


class Own:
    """It starts with the first job that needs it, and again if it dies."""

    def __init__(self, instance_role: bool) -> None:
        self._instance_role, self._answered = instance_role, time.monotonic()
        self._head: Head | None = None

    def prepare(self) -> None:
        if self._head is None:
            log.info("Starting Ray...")
            # Ray's processes get another HOME, and jobs have no need of the service's token.
            variables = {k: v for k, v in os.environ.items() if k != "ADAPTLAM_TOKEN"}
            self._head = Head(variables | {"ADAPTLAM_HOME": str(home())}, self._instance_role)
            self._answered = time.monotonic()

    def submit(self, record: JobRecord) -> None:
        assert self._head
        _submit(self._head.jobs, sys.executable, record)

    def statuses(self, records: Sequence[JobRecord]) -> list[Status | None]:
        if self._head:
            try:
                found = _statuses(self._head.jobs, records)
            except ClusterError:
                if self._head.is_running() and time.monotonic() - self._answered < PATIENCE_SECONDS:
                    raise
                log.warning("The local Ray has died.")
                self.close()
            else:
                self._answered = time.monotonic()
                return found
        return [None] * len(records)

    def stop(self, record: JobRecord) -> None:
        assert self._head
        self._head.jobs.stop(record.submission)

    def close(self) -> None:
        head, self._head = self._head, None
        if head:
            head.close()


def _submit(jobs: Jobs, python: str, record: JobRecord) -> None:
    # A shell reads this, so it holds nothing that a user wrote.
    command = f"exec {shlex.quote(python)} -m adaptlam.service.runner {record.job.id}"
    jobs.submit(record.submission, command, {layout.STORAGE_VARIABLE: record.storage})


def _statuses(jobs: Jobs, records: Sequence[JobRecord]) -> list[Status | None]:
    jobs.check()
    return [jobs.status(record.submission) for record in records]

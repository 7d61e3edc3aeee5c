"""What runs the service's jobs: a cluster, a Ray of its own, or a forked process."""

import logging
import os
import shlex
import sys
import time
from collections.abc import Sequence

from adaptlam.files import home
from adaptlam.service import forks, layout, runner
from adaptlam.service.records import JobRecord
from tuners.cluster import jobs_address
from tuners.errors import ClusterError
from tuners.head import Head
from tuners.jobs import Jobs, Status, cluster_token

# A local Ray that has failed for this long is replaced, though its process is still there.
PATIENCE_SECONDS = 45
log = logging.getLogger("adaptlam.service")


class _RayJobs:
    _jobs: Jobs
    _python = sys.executable

    def submit(self, record: JobRecord) -> None:
        # A shell reads this, so it holds nothing that a user wrote.
        command = f"exec {shlex.quote(self._python)} -m adaptlam.service.runner {record.job.id}"
        self._jobs.submit(record.submission, command, {layout.STORAGE_VARIABLE: record.storage})

    def statuses(self, records: Sequence[JobRecord]) -> list[Status | None]:
        self._jobs.check()
        return [self._jobs.status(record.submission) for record in records]

    def stop(self, record: JobRecord) -> None:
        self._jobs.stop(record.submission)


class Joined(_RayJobs):
    """A cluster is its operator's to bring back."""

    def __init__(self, address: str, python: str) -> None:
        self._jobs, self._python = Jobs(jobs_address(address), cluster_token()), python
        self._jobs.check()

    def prepare(self) -> None:
        """It is running already."""

    def close(self) -> None:
        self._jobs.close()


class Own(_RayJobs):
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
            self._jobs, self._answered = self._head.jobs, time.monotonic()

    def statuses(self, records: Sequence[JobRecord]) -> list[Status | None]:
        if self._head:
            try:
                found = super().statuses(records)
            except ClusterError:
                if self._head.is_running() and time.monotonic() - self._answered < PATIENCE_SECONDS:
                    raise
                log.warning("The local Ray has died.")
                self.close()
            else:
                self._answered = time.monotonic()
                return found
        return [None] * len(records)

    def close(self) -> None:
        head, self._head = self._head, None
        if head:
            head.close()


class SmallJobs:
    """Each is one forked process that does its own trials. It answers as Ray does of its jobs."""

    def __init__(self) -> None:
        self._calls: dict[str, forks.Call[tuple[int, str]]] = {}

    def prepare(self) -> None:
        """The fork server starts with the service, and again by itself if it dies."""

    def submit(self, record: JobRecord) -> None:
        self._calls[record.submission] = forks.Call(runner.attempt, record.storage, record.job.id)

    def statuses(self, records: Sequence[JobRecord]) -> list[Status | None]:
        calls = (self._calls.get(record.submission) for record in records)
        return [_status(call) if call else None for call in calls]

    def stop(self, record: JobRecord) -> None:
        self._calls[record.submission].stop()

    def wait(self, timeout: float) -> None:
        """Until a job ends, so that the next can start at once."""
        forks.wait(self._calls.values(), timeout)

    def keep_only(self, running: Sequence[JobRecord]) -> None:
        for name in self._calls.keys() - {record.submission for record in running}:
            self._calls.pop(name).kill()

    def close(self) -> None:
        for call in self._calls.values():
            call.stop()
        for call in self._calls.values():
            call.has_ended(forks.GRACE_SECONDS)
        self.keep_only([])


def _status(call: forks.Call[tuple[int, str]]) -> Status:
    if not call.has_ended():
        return Status("RUNNING", None, "")
    code, line = call.value or (None, "")
    state = "SUCCEEDED" if code == 0 else "STOPPED" if call.asked_to_stop else "FAILED"
    return Status(state, code, f"\n{line}")

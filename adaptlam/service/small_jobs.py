"""Jobs that run beside the service, each in one forked process that does its own trials."""

from collections.abc import Sequence

from adaptlam.service import forks, runner
from adaptlam.service.records import JobRecord
from tuners.jobs import Status


class SmallJobs:
    """It answers as Ray does of its jobs."""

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

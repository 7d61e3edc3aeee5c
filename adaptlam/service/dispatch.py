"""Keeping the job records in step with the jobs.

Jobs start in order of arrival, a few at a time, since each has a process that holds its data. An
attempt is recorded before it is made, and a job resumes from its run directory, so any step here
can be cut short and repeated.
"""

import logging
import threading
from datetime import UTC, datetime
from typing import Any

from adaptlam.errors import InputError, RunError
from adaptlam.prediction.history import entries
from adaptlam.prediction.history.store import SqliteHistory
from adaptlam.runs import rundir
from adaptlam.runs.results import Prediction
from adaptlam.service import layout
from adaptlam.service.clusters import Joined, Own
from adaptlam.service.layout import Order, Stage, StoragePaths
from adaptlam.service.records import JobRecord, Records
from adaptlam.service.small_jobs import SmallJobs
from adaptlam.service.wire import RefusalError, State
from adaptlam.settings.candidate import CORRECTED, PLAIN
from tuners.errors import ClusterError
from tuners.jobs import Status

PERIOD_SECONDS = 1.0
# A job that is killed this often is probably out of memory.
MAX_CRASHES = 3
log = logging.getLogger("adaptlam.service")


class Dispatcher:
    def __init__(
        self, records: Records, ray: Joined | Own, most_running: int, placement: dict[str, Any]
    ) -> None:
        """`placement` has settings that every job gets."""
        self._records, self._ray, self._placement = records, ray, placement
        self._most_running = most_running
        self.fault: str | None = None
        self._small = SmallJobs()

    def run(self, stop: threading.Event) -> None:
        """Small jobs stop when this does."""
        while not stop.is_set():
            try:
                self._step()
                self.fault = None
            except Exception as error:
                if str(error) != self.fault:
                    expected = isinstance(error, ClusterError | InputError | RunError)
                    log.warning("Jobs are waiting: %s", error, exc_info=not expected)
                self.fault = str(error)
            self._small.wait(PERIOD_SECONDS)
        self._small.close()

    def _runner(self, record: JobRecord) -> SmallJobs | Joined | Own:
        # A service that has a cluster was not given the cores to train.
        return self._small if record.small and isinstance(self._ray, Own) else self._ray

    def _step(self) -> None:
        running = self._records.in_state("running")
        self._small.keep_only(running)
        # Ray's last, since a small job can end whatever has become of Ray.
        for runner in (self._small, self._ray):
            its = [record for record in running if self._runner(record) is runner]
            for record, status in zip(its, runner.statuses(its), strict=True):
                self._follow(record, status)
        room = self._most_running - self._records.counts()["running"]
        for record in self._records.in_state("queued")[: max(room, 0)]:
            self._start(record)

    def _start(self, record: JobRecord) -> None:
        job_id, runner = record.job.id, self._runner(record)
        # While the job is still queued, so that it can be cancelled if Ray never comes.
        runner.prepare()
        try:
            job = StoragePaths(record.storage).job(job_id)
            options, names = record.options | self._placement, record.job.file_names
            job.write(layout.ORDER, Order(options=options, file_names=names))
            job.folder.write(layout.HISTORY, entries.to_text(SqliteHistory().entries()))
        except InputError as error:
            return self._end(record, "failed", error=str(error))

        def begin(now: JobRecord) -> JobRecord:
            waiting = now.job.state == "queued"
            return now.changed(state="running", attempts=now.job.attempts + 1) if waiting else now

        if (record := self._records.update(job_id, begin)).job.state == "running":
            runner.submit(record)

    def _follow(self, record: JobRecord, status: Status | None) -> None:
        try:
            if status is None or status.exit_code == layout.BUSY:
                self._requeue(record, crashed=False)
            elif status.state == "SUCCEEDED":
                self._succeed(record)
            elif status.state == "STOPPED":
                self._end(record, "cancelled")
            elif status.state != "FAILED":
                self._watch(record)
            elif status.exit_code == layout.FAILED:
                reason = status.message.rpartition(f"\n{layout.ERROR}")[2].partition("\n")[0]
                self._end(record, "failed", error=reason)
            elif record.crashes + 1 < MAX_CRASHES:
                self._requeue(record, crashed=True)
            else:
                last = status.message.strip().rpartition("\n")[2][:300]
                error = f"It was killed {MAX_CRASHES} times, perhaps for lack of memory. {last}"
                self._end(record, "failed", error=error.strip())
        except InputError as error:
            # One job's damaged files must not hold up the others.
            self._runner(record).stop(record)
            self._end(record, "failed", error=str(error))

    def _watch(self, record: JobRecord) -> None:
        if record.cancelling:
            return self._runner(record).stop(record)
        storage, job = StoragePaths(record.storage), record.job
        stage = storage.job(job.id).read(layout.PROGRESS, Stage) or Stage()
        news: dict[str, Any] = {"stage": stage.title, "share": stage.share}
        if job.predicted is None:
            news |= _lambdas(storage.run(job.id).read(rundir.PREDICTION, Prediction))
        self._records.update(job.id, lambda now: now.changed(**news))

    def _succeed(self, record: JobRecord) -> None:
        storage = StoragePaths(record.storage)
        result, job = storage.run(record.job.id).result(), storage.job(record.job.id)
        try:
            if job.has(layout.ENTRY):
                with job.folder.fetched(layout.ENTRY) as file:
                    SqliteHistory().add(*entries.read(file))
        except InputError as error:
            log.warning("Job %s did not join the history. %s", record.job.id, error)
        assert result.searched
        found = {
            "searched": result.searched.lam,
            "method": result.searched.method,
            "policy_lambda": result.policy and result.policy.lam,
            "verdict": result.assessment and result.assessment.verdict,
        }
        self._end(record, "succeeded", **found, **_lambdas(result.predicted))

    def _requeue(self, record: JobRecord, crashed: bool) -> None:
        def again(now: JobRecord) -> JobRecord:
            if now.cancelling:
                return _ended(now, "cancelled")
            return now.changed(state="queued", crashes=now.crashes + crashed)

        log.info("Job %s was interrupted.", record.job.id)
        self._records.update(record.job.id, again)

    def _end(self, record: JobRecord, state: State, **news: Any) -> None:
        log.info("Job %s %s.", record.job.id, state)
        self._records.update(record.job.id, lambda now: _ended(now, state, **news))


def cancel(record: JobRecord) -> JobRecord:
    """A running job stays so until Ray has stopped it."""
    if record.job.state in ("succeeded", "failed"):
        raise RefusalError(409, f"The job has {record.job.state}, so there is nothing to cancel.")
    if record.job.state == "running":
        return record.changed(cancelling=True, stage="Stopping", share=None)
    return _ended(record, "cancelled") if record.job.state == "queued" else record


def resume(record: JobRecord) -> JobRecord:
    if record.job.state == "succeeded" or record.cancelling:
        raise RefusalError(409, "Only a failed or cancelled job can be resumed, once it has ended.")
    if record.job.state in ("failed", "cancelled"):
        return record.changed(state="queued", error=None, finished=None, crashes=0)
    return record


def _ended(record: JobRecord, state: State, **news: Any) -> JobRecord:
    rest = {"stage": None, "share": None, "cancelling": False}
    return record.changed(state=state, finished=datetime.now(UTC), **rest, **news)


def _lambdas(prediction: Prediction | None) -> dict[str, float]:
    if prediction is None:
        return {}
    found = {"predicted": prediction.lam, "calibrated": prediction.candidate(PLAIN).lam}
    if prediction.corrected:
        found["corrected"] = prediction.candidate(CORRECTED).lam
    return found

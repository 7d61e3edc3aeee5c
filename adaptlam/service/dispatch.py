"""Keeping the job records in step with the jobs.

Jobs start in order of arrival, a few at a time, since each has a process that holds its data. An
attempt is recorded before it is made, and a job resumes from its run directory, so any step here
can be cut short and repeated.
"""

import logging
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from adaptlam.errors import InputError, RunError
from adaptlam.prediction.history import entries
from adaptlam.prediction.history.store import SqliteHistory
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.results import Prediction
from adaptlam.service import layout
from adaptlam.service.executors import Joined, Own, SmallJobs
from adaptlam.service.layout import Stage
from adaptlam.service.records import JobRecord, Records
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

    def _executor(self, record: JobRecord) -> SmallJobs | Joined | Own:
        # A service that has a cluster was not given the cores to train.
        return self._small if record.small and isinstance(self._ray, Own) else self._ray

    def _step(self) -> None:
        running = self._records.in_state("running")
        self._small.keep_only(running)
        # Ray's last, since a small job can end whatever has become of Ray.
        for executor in (self._small, self._ray):
            its = [record for record in running if self._executor(record) is executor]
            for record, status in zip(its, executor.statuses(its), strict=True):
                self._follow(record, status)
        room = self._most_running - self._records.counts()["running"]
        for record in self._records.in_state("queued")[: max(room, 0)]:
            self._start(record)

    def _start(self, record: JobRecord) -> None:
        job_id, executor = record.job.id, self._executor(record)
        # While the job is still queued, so that it can be cancelled if Ray never comes.
        executor.prepare()

        def begin(now: JobRecord) -> JobRecord:
            waiting = now.job.state == "queued"
            return now.changed(state="running", attempts=now.job.attempts + 1) if waiting else now

        try:
            record = self._records.update(job_id, begin)
        except RefusalError:
            # It was cancelled and removed meanwhile.
            return
        if record.job.state != "running":
            return
        try:
            record.files.write(layout.ORDER, record.order(self._placement))
            record.files.folder.write(layout.HISTORY, entries.to_text(SqliteHistory().entries()))
        except InputError as error:
            return self._end(record, "failed", error=str(error))
        executor.submit(record)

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
            self._executor(record).stop(record)
            self._end(record, "failed", error=str(error))

    def _watch(self, record: JobRecord) -> None:
        if record.cancelling:
            return self._executor(record).stop(record)
        stage = record.files.read(layout.PROGRESS, Stage) or Stage()
        news: dict[str, Any] = {"stage": stage.title, "share": stage.share}
        if record.job.predicted is None:
            news |= _lambdas(record.run.read(rundir.PREDICTION, Prediction))
        self._records.update(record.job.id, lambda now: now.changed(**news))

    def _succeed(self, record: JobRecord) -> None:
        if record.job.command == "assess":
            return self._end(
                record, "succeeded", **_judged(record.run.read(rundir.ASSESSMENT, Assessment))
            )
        result = record.run.result()
        try:
            if record.files.has(layout.ENTRY):
                with record.files.folder.fetched(layout.ENTRY) as file:
                    SqliteHistory().add(*entries.read(file))
        except InputError as error:
            log.warning("Job %s did not join the history. %s", record.job.id, error)
        found = _judged(result.assessment) | _lambdas(result.predicted)
        if result.searched:
            found |= {"searched": result.searched.lam, "method": result.searched.method}
        self._end(record, "succeeded", policy_lambda=result.policy and result.policy.lam, **found)

    def _requeue(self, record: JobRecord, crashed: bool) -> None:
        def again(now: JobRecord) -> JobRecord:
            if now.cancelling:
                return now.ended("cancelled")
            return now.changed(state="queued", crashes=now.crashes + crashed)

        log.info("Job %s was interrupted.", record.job.id)
        self._records.update(record.job.id, again)

    def _end(self, record: JobRecord, state: State, **news: Any) -> None:
        log.info("Job %s %s.", record.job.id, state)
        self._records.update(record.job.id, lambda now: now.ended(state, **news))


def _judged(found: Assessment | None) -> dict[str, Any]:
    return {"verdict": found.verdict, "within_limit": found.within_limit} if found else {}


def note_cost_limits(records: Records) -> None:
    """The records of release 0.2.0 do not say whether a job kept to its limit."""
    for record in records.in_state("succeeded"):
        if record.options.get("max_cost") is not None and record.job.within_limit is None:
            with suppress(InputError, RunError):
                news = _judged(record.run.read(rundir.ASSESSMENT, Assessment))
                records.update(record.job.id, partial(JobRecord.changed, **news))


def _lambdas(prediction: Prediction | None) -> dict[str, float]:
    if prediction is None:
        return {}
    found = {"predicted": prediction.lam, "calibrated": prediction.candidate(PLAIN).lam}
    if prediction.corrected:
        found["corrected"] = prediction.candidate(CORRECTED).lam
    return found

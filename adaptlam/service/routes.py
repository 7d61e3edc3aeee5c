"""The routes under /v1. The gate has checked the token."""

from typing import Annotated, Any, get_args

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import JsonValue

from adaptlam.errors import InputError
from adaptlam.report import assessment, wording
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.results import Result
from adaptlam.runs.trials import candidate_of
from adaptlam.service import datasets, forks, layout, orders, preview, removal, submission
from adaptlam.service.admission import JOB_SETTINGS, Rules
from adaptlam.service.context import Context
from adaptlam.service.records import JobRecord
from adaptlam.service.rehearsal import MAX_SECONDS
from adaptlam.service.submission import LONGEST_NAME
from adaptlam.service.wire import (
    Card,
    Command,
    Curve,
    Dataset,
    Job,
    JobPage,
    Preview,
    Problem,
    RefusalError,
    State,
    Usage,
)
from adaptlam.settings.data import DataSettings
from adaptlam.settings.spec import Spec

EXPORT_SECONDS = 240
_BYTES = {"schema": {"type": "string", "format": "binary"}}


async def _context(request: Request) -> Context:
    return request.app.state.context


Given = Annotated[Context, Depends(_context)]
router = APIRouter(
    prefix="/v1",
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={"4XX": {"model": Problem}, 507: {"model": Problem}},
)


def _body(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {kind: content}}}


def _job_schema() -> dict[str, Any]:
    fields = Spec.model_json_schema()["properties"]
    kept = {name: fields[name] for name in JOB_SETTINGS}
    for key in ("env_args", "source_args"):
        kept[key] = {"type": "object", "description": fields[key]["description"]}
    line, name = {"type": "string", "maxLength": LONGEST_NAME}, {"type": "string"}
    names = {"type": "array", "items": name}
    for key, shape, text in (
        ("command", {"enum": get_args(Command)}, "What to do: tune, or as the earlier job did."),
        ("name", line, "A label."),
        ("target", {"anyOf": [name, names]}, "A dataset's name, or those of its parts."),
        ("source", {"anyOf": [name, names]}, "One or several."),
        ("based_on", line, "An earlier job, whose settings and files are taken unless given."),
        ("more_logs", names, "Datasets to add to that job's target."),
        ("tried", line, "assess: what the logs call the earlier job's policy."),
        ("file_names", names, "What to call the target, any more logs, and each source."),
    ):
        kept[key] = shape | {"description": text}
    return {"schema": {"type": "object", "properties": kept, "additionalProperties": False}}


@router.get("/rules")
async def show_rules(context: Given) -> Rules:
    """The limits, and the permitted environments."""
    return context.rules


@router.post("/datasets", status_code=201, openapi_extra=_body("application/octet-stream", _BYTES))
async def upload_dataset(request: Request, context: Given, encoding: str | None = None) -> Dataset:
    """The body is the file. The same content always gets the same name.

    Text in UTF-16 with no byte-order mark is recognised only by its `encoding`.
    """
    DataSettings.checked({"encoding": encoding})
    return await datasets.receive(context, request.stream(), encoding)


@router.delete("/datasets")
def remove_unused_uploads(context: Given) -> int:
    """Removes the uploads that no job uses, and says how many."""
    return removal.remove_unused(context)


@router.get("/storage")
def show_storage(context: Given) -> Usage:
    return Usage(bytes=context.storage.used(), limit=context.rules.limits.disk_bytes)


@router.post("/previews", openapi_extra=_body("application/json", _job_schema()))
async def preview_logs(request: Request, context: Given) -> Preview:
    """The columns of a job's target, and what its settings make of them. Nothing is queued."""

    def look(body: bytes) -> Preview:
        order, location = submission.read(body, context).order, context.storage.root.location
        late = Preview(columns=[], problem="The logs take too long to read for a preview.")
        return forks.value_of(MAX_SECONDS, preview.of_logs, location, order) or late

    return await to_thread.run_sync(look, await request.body(), limiter=context.forking)


@router.get("/datasets/{name:path}")
def show_dataset(name: str, context: Given) -> Dataset:
    try:
        return context.storage.dataset(name)
    except InputError as error:
        raise RefusalError(404, str(error)) from None


@router.post(
    "/jobs",
    status_code=201,
    responses={200: {"model": Job, "description": "Submitted before, under this key."}},
    openapi_extra=_body("application/json", _job_schema()),
)
async def submit_job(
    request: Request,
    response: Response,
    context: Given,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=LONGEST_NAME)] = None,
) -> Job:
    """The body has the job's settings. Sending it again under one key makes one job."""
    body = await request.body()
    new = await to_thread.run_sync(submission.admitted, body, context, limiter=context.forking)
    job = (await to_thread.run_sync(removal.add_job, context, new, idempotency_key)).job
    response.status_code = 201 if job.id == new.job.id else 200
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("/jobs")
def list_jobs(
    context: Given,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    before: str | None = None,
    state: State | None = None,
) -> JobPage:
    jobs = [record.job for record in context.records.page(limit + 1, before, state)]
    return JobPage(jobs=jobs[:limit], next=jobs[limit - 1].id if jobs[limit:] else None)


@router.get("/jobs/{job_id}")
async def show_job(job_id: str, context: Given) -> Job:
    # Not in a thread, where it could wait behind requests to a slow bucket.
    return context.records.get(job_id).job


@router.delete("/jobs/{job_id}", status_code=204)
def remove_job(job_id: str, context: Given) -> None:
    """Removes a job that has ended, with its results and the uploads that no other job uses."""
    removal.remove_job(context, job_id)


@router.get("/jobs/{job_id}/settings")
def show_settings(job_id: str, context: Given) -> dict[str, JsonValue]:
    return context.records.get(job_id).options


@router.get("/jobs/{job_id}/progress")
def show_progress(job_id: str, context: Given) -> Curve:
    record = context.records.get(job_id)
    trials = record.run.read_trials(rundir.SEARCH)
    rows = sorted(trials.completed(), key=lambda row: row.point.value)
    return Curve(
        job=record.job,
        points=[(row.point.value, row.score or 0.0) for row in rows],
        methods=[candidate_of(row.point).method for row in rows],
        shares=[candidate_of(row.point).shares for row in rows],
    )


@router.get("/jobs/{job_id}/logs", response_class=Response)
def show_logs(job_id: str, context: Given, offset: Annotated[int, Query(ge=0)] = 0) -> Response:
    """Plain text, from `offset` bytes on."""
    log = context.records.get(job_id).files.folder.read(layout.LOG) or b""
    return Response(log[offset:], media_type="text/plain")


@router.post("/jobs/{job_id}/cancel")
def cancel_job(job_id: str, context: Given) -> Job:
    """Finished trials are kept."""
    return context.records.update(job_id, JobRecord.cancelled).job


@router.post("/jobs/{job_id}/resume")
def resume_job(job_id: str, context: Given) -> Job:
    """Queue a failed or cancelled job again. It goes on from its finished trials."""
    removal.check_room(context)
    return context.records.update(job_id, JobRecord.resumed).job


@router.get("/jobs/{job_id}/result", response_model=Result)
def fetch_result(job_id: str, context: Given) -> Response:
    return _file(context.records.get(job_id), rundir.RESULT, "application/json")


@router.get("/jobs/{job_id}/assessment", response_model=Assessment)
def fetch_assessment(job_id: str, context: Given) -> Response:
    """Whether the job's policy beats the controller that made the logs."""
    return _file(context.records.get(job_id), rundir.ASSESSMENT, "application/json")


@router.get("/jobs/{job_id}/report", response_class=Response)
def fetch_report(job_id: str, context: Given) -> Response:
    """One HTML page."""
    return _file(context.records.get(job_id), rundir.REPORT, "text/html")


@router.get("/jobs/{job_id}/policy", response_class=Response)
def fetch_policy(job_id: str, context: Given) -> Response:
    """A safetensors file, for `adaptlam.load_policy`."""
    return _file(context.records.get(job_id), rundir.POLICY, "application/octet-stream")


@router.get("/jobs/{job_id}/onnx", response_class=Response)
async def fetch_onnx(
    job_id: str, context: Given, guard: bool = True, max_change: str | None = None
) -> Response:
    """The policy, as `adaptlam export --guard` writes it. Making it takes some seconds."""

    def export() -> bytes | None:
        _file(record := context.records.get(job_id), rundir.POLICY, "")
        limits = max_change.split(",") if max_change else None
        location = record.run.folder.location
        return forks.value_of(EXPORT_SECONDS, orders.exported, location, guard, limits)

    if (content := await to_thread.run_sync(export, limiter=context.forking)) is None:
        raise RefusalError(
            409, "Exporting did not finish. Fetch the policy, and export it yourself."
        )
    return Response(content, media_type="application/octet-stream")


@router.get("/jobs/{job_id}/card")
def show_card(job_id: str, context: Given) -> Card:
    record = context.records.get(job_id)
    _file(record, rundir.ASSESSMENT if record.job.command == "assess" else rundir.RESULT, "")
    result = record.run.read(rundir.RESULT, Result)
    found = result.assessment if result else record.run.read(rundir.ASSESSMENT, Assessment)
    rows = wording.sources(result) if result else []
    sources = [
        ["Source", "Weight", "Finding"],
        *([r.name, wording.weight(r.weight), r.verdict] for r in rows),
    ]
    tables = [assessment.table(found), assessment.trial_table(found)] if found else []
    return Card(
        headline=assessment.headline(found) if found else "",
        advice=found.advice if found else "",
        tables=[*filter(None, tables), *[sources] * (len(rows) > 1)],
        notes=[*assessment.trial_notes(found), *found.reasons] if found else [],
        warnings=wording.warnings(result) if result else [],
        saved=wording.saved(result) if result and result.policy else None,
    )


def _file(record: JobRecord, name: str, kind: str) -> Response:
    if record.job.state != "succeeded":
        raise RefusalError(409, f"The job is {record.job.state}. Only a succeeded job has {name}.")
    if (content := record.run.folder.read(name)) is None:
        why = "It only assessed a policy. " * (record.job.command == "assess")
        raise RefusalError(410, f"{why}The job's run directory has no {name}.")
    return Response(content, media_type=kind)

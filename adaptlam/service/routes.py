"""The routes under /v1. The gate has checked the token."""

import json
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.security import HTTPBearer

from adaptlam.data.short_names import short_name
from adaptlam.errors import InputError
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.results import Result
from adaptlam.runs.trials import candidate_of
from adaptlam.service import data_check, datasets, layout
from adaptlam.service.admission import JOB_SETTINGS, Rules, admit, is_small
from adaptlam.service.layout import StoragePaths
from adaptlam.service.records import JobRecord, Records
from adaptlam.service.wire import (
    Curve,
    Dataset,
    Job,
    JobPage,
    Problem,
    RefusalError,
    State,
    one_line,
)
from adaptlam.settings.data import DataSettings
from adaptlam.settings.groups import MAX_SOURCES
from adaptlam.settings.spec import Spec

LONGEST_NAME = 200
_BYTES = {"schema": {"type": "string", "format": "binary"}}


@dataclass(frozen=True)
class Context:
    records: Records
    storage: StoragePaths
    rules: Rules
    scratch: Path
    admitting: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    """Each submission holds its datasets in memory while they are checked."""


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
    kept["name"] = {"type": "string", "maxLength": LONGEST_NAME, "description": "A label."}
    kept["target"] = name = {"type": "string", "description": "A dataset's name."}
    kept["source"] = {"anyOf": [name, {"type": "array", "items": name, "maxItems": MAX_SOURCES}]}
    kept["file_names"] = {
        "type": "array",
        "items": {"type": "string"},
        "description": "What messages and the report call the target, and then each source.",
    }
    shape = {"required": ["target", "source"], "additionalProperties": False}
    return {"schema": {"type": "object", "properties": kept} | shape}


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
    return await datasets.receive(context.storage.data, context.scratch, request.stream(), encoding)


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
    """The body has the settings of `tune`. Sending it again under one key makes one job."""
    body = await request.body()
    new = await to_thread.run_sync(_admitted, body, context, limiter=context.admitting)
    job = (await to_thread.run_sync(context.records.add, new, idempotency_key)).job
    response.status_code = 201 if job.id == new.job.id else 200
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


def _admitted(body: bytes, context: Context) -> JobRecord:
    try:
        options = json.loads(body)
        # Python reads NaN and half a surrogate pair, which nothing further on could write.
        json.dumps(options, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        options = None
    if not isinstance(options, dict):
        raise InputError("The body is not a JSON object. Send the job's settings as one.")
    name = options.pop("name", "")
    if not isinstance(name, str) or len(name) > LONGEST_NAME or not name.isprintable():
        raise InputError(f"name must be one line of at most {LONGEST_NAME} characters.")
    given = options.pop("file_names", [])
    spec = admit(options, context.rules)
    file_names = _file_names(given, spec)
    data_is_small = data_check.check(context.storage, spec, file_names)
    job = Job(
        id=secrets.token_hex(6),
        name=name,
        state="queued",
        submitted=datetime.now(UTC),
        algo=spec.algo,
        tuner=spec.tuner,
        env=spec.env,
        file_names=file_names,
    )
    settings = spec.model_dump(mode="json", exclude_unset=True)
    small = data_is_small and is_small(spec, context.rules.limits)
    return JobRecord(job=job, options=settings, storage=context.storage.root.location, small=small)


def _file_names(given: object, spec: Spec) -> list[str]:
    if not (
        isinstance(given, list)
        and len(given) in (0, 1 + len(spec.source))
        and all(isinstance(name, str) for name in given)
    ):
        raise InputError("file_names must list the target's name, and then each source's.")
    return [one_line(short_name(name)) for name in given]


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


def _file(record: JobRecord, name: str, kind: str) -> Response:
    if record.job.state != "succeeded":
        raise RefusalError(409, f"The job is {record.job.state}. Only a succeeded job has {name}.")
    if (content := record.run.folder.read(name)) is None:
        raise RefusalError(410, f"The job's run directory has no {name}.")
    return Response(content, media_type=kind)

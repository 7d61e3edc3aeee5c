"""The routes under /v1. The gate has checked the token."""

import json
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.security import HTTPBearer

from adaptlam.errors import InputError
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.results import Result
from adaptlam.runs.trials import candidate_of
from adaptlam.service import datasets, dispatch, layout
from adaptlam.service.admission import OWN_SETTINGS, Rules, admit
from adaptlam.service.errors import RefusalError
from adaptlam.service.layout import Layout
from adaptlam.service.records import Record, Records
from adaptlam.service.wire import Curve, Dataset, Job, JobPage, Problem, State
from adaptlam.settings.groups import MOST_SOURCES
from adaptlam.settings.spec import Spec

LONGEST_NAME = 200
_BYTES = {"schema": {"type": "string", "format": "binary"}}


@dataclass(frozen=True)
class Context:
    records: Records
    storage: Layout
    rules: Rules
    scratch: Path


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
    kept = {
        name: field
        for name, field in fields.items()
        if name not in (*OWN_SETTINGS, "lam", "shares")
    }
    kept["env_args"] = {"type": "object", "description": fields["env_args"]["description"]}
    kept["name"] = {"type": "string", "maxLength": LONGEST_NAME, "description": "A label."}
    kept["target"] = name = {"type": "string", "description": "A dataset's name."}
    kept["source"] = {"anyOf": [name, {"type": "array", "items": name, "maxItems": MOST_SOURCES}]}
    shape = {"required": ["target", "source"], "additionalProperties": False}
    return {"schema": {"type": "object", "properties": kept} | shape}


@router.get("/rules")
async def show_rules(context: Given) -> Rules:
    """The limits, and the permitted environments."""
    return context.rules


@router.post("/datasets", status_code=201, openapi_extra=_body("application/octet-stream", _BYTES))
async def upload_dataset(request: Request, context: Given) -> Dataset:
    """The body is the file. The same content always gets the same name."""
    return await datasets.receive(context.storage.data, context.scratch, request.stream())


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
    new = await to_thread.run_sync(_admitted, await request.body(), context)
    job = (await to_thread.run_sync(context.records.add, new, idempotency_key)).job
    response.status_code = 201 if job.id == new.job.id else 200
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


def _admitted(body: bytes, context: Context) -> Record:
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
    spec = admit(options, context.rules)
    for dataset in (spec.target, *spec.sources):
        context.storage.dataset(str(dataset))
    job = Job(
        id=secrets.token_hex(6),
        name=name,
        state="queued",
        submitted=datetime.now(UTC),
        algo=spec.algo,
        tuner=spec.tuner,
        env=spec.env,
    )
    settings = spec.model_dump(mode="json", exclude_unset=True)
    return Record(job=job, options=settings, storage=context.storage.root.location)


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
    trials = Layout(record.storage).run(job_id).read_trials(rundir.SEARCH)
    rows = sorted(trials.completed(), key=lambda row: row.point.value)
    return Curve(
        job=record.job,
        points=[(row.point.value, row.score or 0.0) for row in rows],
        methods=[candidate_of(row.point).method for row in rows],
    )


@router.get("/jobs/{job_id}/logs", response_class=Response)
def show_logs(job_id: str, context: Given, offset: Annotated[int, Query(ge=0)] = 0) -> Response:
    """Plain text, from `offset` bytes on."""
    log = Layout(context.records.get(job_id).storage).job(job_id).folder.read(layout.LOG) or b""
    return Response(log[offset:], media_type="text/plain")


@router.post("/jobs/{job_id}/cancel")
def cancel_job(job_id: str, context: Given) -> Job:
    """Finished trials are kept."""
    return context.records.update(job_id, dispatch.cancel).job


@router.post("/jobs/{job_id}/resume")
def resume_job(job_id: str, context: Given) -> Job:
    """Queue a failed or cancelled job again. It goes on from its finished trials."""
    return context.records.update(job_id, dispatch.resume).job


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


def _file(record: Record, name: str, kind: str) -> Response:
    if record.job.state != "succeeded":
        raise RefusalError(409, f"The job is {record.job.state}. Only a succeeded job has {name}.")
    if (content := Layout(record.storage).run(record.job.id).folder.read(name)) is None:
        raise RefusalError(410, f"The job's run directory has no {name}.")
    return Response(content, media_type=kind)

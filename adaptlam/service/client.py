"""The Python client of the service."""

import hashlib
import os
import re
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import httpx

from adaptlam import files
from adaptlam.data.short_names import as_list, short_name, source_names
from adaptlam.errors import InputError, RunError
from adaptlam.report.notebook import Result
from adaptlam.runs import migrations, rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.service import tokens
from adaptlam.service.wire import (
    ACTIVE,
    DEFAULT_PORT,
    Command,
    Curve,
    Dataset,
    Job,
    JobPage,
    State,
    one_line,
)
from adaptlam.settings.data import ReadSettings, laid_over
from adaptlam.settings.fields import ON_SERVER
from adaptlam.settings.plant import SIMULATOR
from adaptlam.settings.spec import make_spec

POLL_SECONDS = 1.0
# How long `wait` puts up with a service that is away, as when it restarts.
PATIENCE_SECONDS = 300


class UnreachableError(RunError):
    pass


class Client:
    """Talks to `adaptlam serve`. A refusal is an `InputError`, and any other failure a `RunError`.

    `server` and `token` default to ADAPTLAM_SERVER and ADAPTLAM_TOKEN, and then to those of a
    service on this machine.
    """

    def __init__(self, server: str | None = None, token: str | None = None) -> None:
        server = server or os.environ.get("ADAPTLAM_SERVER") or f"http://127.0.0.1:{DEFAULT_PORT}"
        try:
            url = httpx.URL(server if "://" in server else f"http://{server}")
        except httpx.InvalidURL as error:
            raise InputError(f"{server} is not a service's address: {error}.") from None
        local = url.host in ("127.0.0.1", "localhost", "::1")
        # This machine's own token is never sent elsewhere.
        token = token or tokens.given() or (tokens.kept() if local else None)
        if not token:
            raise InputError(f"There is no token for {url}. Set ADAPTLAM_TOKEN to the service's.")
        self.server, headers = str(url), {"Authorization": f"Bearer {tokens.checked(token)}"}
        timeout = httpx.Timeout(300, connect=10)
        self._http = httpx.Client(
            base_url=url, headers=headers, timeout=timeout, trust_env=not local
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._http.close()

    def upload(self, data: Any) -> str:
        """Send a dataset unless the service has it, and return what `submit` takes for it."""
        return self._upload(data, {})

    def _upload(self, data: Any, reading: Mapping[str, Any]) -> str:
        if not isinstance(data, str | os.PathLike):
            return self._upload_arrays(data, reading)
        if str(data).startswith((ON_SERVER, SIMULATOR)):
            return str(data)
        path = Path(data).expanduser()
        # A Minari dataset is several files.
        if not path.is_file() or path.name == "main_data.hdf5":
            return self._upload_arrays(data, reading)
        most = self._ask("GET", "rules").json()["limits"]["upload_bytes"]
        if path.stat().st_size > most:
            raise InputError(
                f"{path} is over the service's limit of {most:,} bytes. Ask its operator to put "
                f"it in the data folder, and give {ON_SERVER}NAME."
            )
        with path.open("rb") as file:
            name = hashlib.file_digest(file, "sha256").hexdigest()
            if self._ask("GET", f"datasets/{name}", may_lack=True).is_error:
                file.seek(0)
                query = {"encoding": reading["encoding"]} if reading.get("encoding") else {}
                try:
                    answer = self._ask("POST", "datasets", content=file, params=query)
                except InputError as error:
                    raise InputError(f"{path}: {error}") from None
                name = Dataset.model_validate_json(answer.content).name
        return ON_SERVER + name

    def submit(
        self,
        target: Any = None,
        source: Any = None,
        *,
        command: Command | None = None,
        based_on: str | None = None,
        more_logs: Any = None,
        tried: str | None = None,
        name: str = "",
        key: str | None = None,
        **options: Any,
    ) -> Job:
        """Queue a job with the settings of its `command`. Repeats under one `key` make one job.

        A job that is `based_on` an earlier one takes that one's settings and files where none are
        given, and adds `more_logs` to its target. With `assess`, it assesses that one's policy.
        """
        given = {"target": target, "more_logs": more_logs, "source": source}
        datasets = {role: as_list(own) for role, own in given.items() if own is not None}
        for role in ("target", "source"):
            if any(own is None for own in datasets.get(role, [None] * (not based_on))):
                raise InputError(f"There is no {role} dataset. Name one with --{role}.")
        # The service knows an upload by its hash, so the files' names travel as a setting.
        if len(sources := datasets.get("source", [])) > 1 and "source_names" not in options:
            options = options | {"source_names": list(map(one_line, source_names(sources)))}
        known = laid_over(self.settings(based_on), options) if based_on else options
        checked = make_spec(
            {k: v for k, v in known.items() if k not in (*given, "source_names") or k in options}
        )
        stated = checked.model_dump(mode="json", exclude_unset=True)
        settings = {k: v for k, v in stated.items() if k in options}
        # The service scales the actions, which must not be done twice.
        readable = ReadSettings.model_fields.keys() - {"action_scale"}
        for role, own in datasets.items():
            reading = {k: v for k, v in stated.items() if k in readable}
            if all(isinstance(d, str | os.PathLike) and Path(d).expanduser().is_dir() for d in own):
                reading["levels"] = settings.pop(f"{role}_levels", None)
            names = [self._upload(data, reading).removeprefix(ON_SERVER) for data in own]
            settings[role] = names if names[1:] or role == "more_logs" else names[0]
        if key is not None and not (key.isascii() and key.isprintable() and key == key.strip()):
            raise InputError("The key must be printable ASCII, with no space at either end.")
        called = {role: list(map(_file_name, own)) for role, own in datasets.items()}
        if "target" in called:
            called["target"] = [" + ".join(filter(None, called["target"]))]
        about = {"name": name, "file_names": [own for each in called.values() for own in each]}
        asked = {"command": command, "based_on": based_on, "tried": tried}
        request: dict[str, Any] = {"json": settings | about | {k: v for k, v in asked.items() if v}}
        request["headers"] = {"Idempotency-Key": key or secrets.token_hex(16)}
        try:
            return _job(self._ask("POST", "jobs", **request))
        except UnreachableError:
            # It may have arrived, and the key makes it safe to ask again.
            time.sleep(POLL_SECONDS)
            return _job(self._ask("POST", "jobs", **request))

    def job(self, job_id: str) -> Job:
        return _job(self._ask("GET", _route(job_id)))

    def jobs(self, state: State | None = None) -> Iterator[Job]:
        """The newest first."""
        query: dict[str, str] = {"state": state} if state else {}
        while True:
            page = JobPage.model_validate_json(self._ask("GET", "jobs", params=query).content)
            yield from page.jobs
            if page.next is None:
                return
            query |= {"before": page.next}

    def settings(self, job_id: str) -> dict[str, Any]:
        return self._ask("GET", _route(job_id, "settings")).json()

    def remove(self, job_id: str) -> None:
        """A job that has ended, with its results and the uploads that no other job uses."""
        self._ask("DELETE", _route(job_id))

    def remove_unused(self) -> int:
        """The uploads that no job uses. Returns how many."""
        return self._ask("DELETE", "datasets").json()

    def curve(self, job_id: str) -> list[tuple[float, float]]:
        """λ and score of the trials so far."""
        return Curve.model_validate_json(
            self._ask("GET", _route(job_id, "progress")).content
        ).points

    def logs(self, job_id: str) -> str:
        return self._ask("GET", _route(job_id, "logs")).text

    def cancel(self, job_id: str) -> Job:
        return _job(self._ask("POST", _route(job_id, "cancel")))

    def resume(self, job_id: str) -> Job:
        return _job(self._ask("POST", _route(job_id, "resume")))

    def wait(
        self,
        job_id: str,
        *,
        timeout: float | None = None,
        on_change: Callable[[Job], object] | None = None,
    ) -> Any:
        """The job's `Result`, or its `Assessment` if it only assesses.

        Raises a `RunError` if it fails or is cancelled, or a `TimeoutError`.
        """
        started = heard = time.monotonic()
        job = None
        while job is None or job.state in ACTIVE:
            if job:
                time.sleep(POLL_SECONDS)
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(f"Job {job_id} has not ended after {timeout:g} s. It goes on.")
            try:
                before, job, heard = job, self.job(job_id), time.monotonic()
            except UnreachableError:
                if job is None or time.monotonic() - heard > PATIENCE_SECONDS:
                    raise
                continue
            if on_change and job != before:
                on_change(job)
        if job.state != "succeeded":
            raise RunError(
                f"Job {job_id} failed. {job.error}" if job.error else f"Job {job_id} was cancelled."
            )
        return self.assessment(job_id) if job.command == "assess" else self.result(job_id)

    def result(self, job_id: str) -> Result:
        return migrations.parse(self._ask("GET", _route(job_id, "result")).content, Result)

    def assessment(self, job_id: str) -> Assessment:
        """Whether the job's policy beats the controller that made the logs."""
        return Assessment.model_validate_json(
            self._ask("GET", _route(job_id, "assessment")).content
        )

    def fetch(self, job_id: str, out: str | Path) -> None:
        """Save the result, the report and the policy. `load_policy(out)` then works."""
        names = {"policy": rundir.POLICY, "report": rundir.REPORT, "result": rundir.RESULT}
        if self.job(job_id).command == "assess":
            names = {"report": rundir.REPORT, "assessment": rundir.ASSESSMENT}
        folder = Path(out).expanduser()
        _save(
            {
                folder / file: self._ask("GET", _route(job_id, r)).content
                for r, file in names.items()
            }
        )

    def export(
        self, job_id: str, out: str | Path, *, guard: bool = True, max_change: str | None = None
    ) -> None:
        """Save the policy as an ONNX file."""
        query = {"guard": guard} | ({"max_change": max_change} if max_change else {})
        _save(
            {Path(out).expanduser(): self._ask("GET", _route(job_id, "onnx"), params=query).content}
        )

    def _upload_arrays(self, data: Any, reading: Mapping[str, Any]) -> str:
        from adaptlam.data import io

        with tempfile.TemporaryDirectory() as folder:
            io.save(io.load(data, **reading), path := Path(folder, "data.npz"))
            return self.upload(path)

    def _ask(
        self, method: str, route: str, may_lack: bool = False, **options: Any
    ) -> httpx.Response:
        try:
            answer = self._http.request(method, f"v1/{route}", **options)
        except httpx.TransportError as error:
            raise UnreachableError(
                f"No service answers at {self.server} ({error}). Start 'adaptlam serve', or check "
                "--server."
            ) from None
        if answer.is_success or (may_lack and answer.status_code == 404):
            return answer
        try:
            detail = answer.json()["detail"]
        except (ValueError, KeyError, TypeError):
            # A proxy answers so while the service is away.
            raise UnreachableError(
                f"{self.server} answered {answer.status_code}, and not as the service does."
            ) from None
        raise (InputError if answer.is_client_error and answer.status_code != 429 else RunError)(
            detail
        )


def _save(contents: Mapping[Path, bytes]) -> None:
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and will not be overwritten. Choose another --out.")
    for path, content in contents.items():
        files.write(path, content)


def _file_name(data: Any) -> str:
    if not isinstance(data, str | os.PathLike):
        return ""
    name = os.fspath(data).removeprefix(ON_SERVER)
    # An upload's hash would tell the reader nothing.
    return "" if re.fullmatch("[0-9a-f]{64}", name) else one_line(short_name(name))


def _route(job_id: str, part: str = "") -> str:
    if not (isinstance(job_id, str) and job_id.isascii() and job_id.isalnum()):
        raise InputError(f"{job_id!r} is not a job's id. 'adaptlam jobs' lists them.")
    return f"jobs/{job_id}/{part}".rstrip("/")


def _job(answer: httpx.Response) -> Job:
    return Job.model_validate_json(answer.content)

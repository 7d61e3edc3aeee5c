"""The web application: the API, the page, health and metrics."""

import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adaptlam.errors import InputError, RunError, StorageError
from adaptlam.service.context import Context
from adaptlam.service.gate import PAGE, Gate
from adaptlam.service.routes import router
from adaptlam.service.wire import Health


def make_app(context: Context, token: str, is_healthy: Callable[[], bool]) -> Gate:
    # The interactive documentation would load its scripts from elsewhere.
    app = FastAPI(title="adaptlam", version=version("adaptlam"), docs_url=None, redoc_url=None)
    app.state.context = context
    app.include_router(router)
    for kind in (InputError, RequestValidationError, ClientDisconnect, RunError, OSError):
        app.add_exception_handler(kind, _problem)
    for path, file in PAGE.items():
        _serve_file(app, path, file)

    @app.get("/health")
    async def health() -> Health:
        return Health(status="ok" if is_healthy() else "degraded")

    _add_metrics(app, context, is_healthy)
    return Gate(app, token, context.rules.limits)


def _serve_file(app: FastAPI, path: str, file: Path) -> None:
    app.add_api_route(path, lambda: FileResponse(file), include_in_schema=False)


async def _problem(request: Request, error: Exception) -> Response:
    status, detail = getattr(error, "status", 422), str(error)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        detail = f"{fault['loc'][-1]}: {fault['msg']}."
    elif isinstance(error, StorageError):
        status = 507
    elif isinstance(error, OSError):
        status, detail = 507, f"The service cannot store that: {error.strerror}. Tell its operator."
    return JSONResponse({"detail": detail}, status, {"Retry-After": "30"} if status == 429 else {})


def _add_metrics(app: FastAPI, context: Context, is_healthy: Callable[[], bool]) -> None:
    registry = prometheus.CollectorRegistry()
    jobs = prometheus.Gauge("adaptlam_jobs", "Jobs by state.", ["state"], registry=registry)
    prometheus.Gauge(
        "adaptlam_healthy", "1 while Ray, the storage and the database work.", registry=registry
    ).set_function(is_healthy)
    seconds = prometheus.Histogram(
        "adaptlam_request_seconds", "Time to answer.", ["route", "status"], registry=registry
    )

    def timed(answer: ASGIApp) -> ASGIApp:
        async def handle(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.perf_counter()

            async def observed(message: Message) -> None:
                if message["type"] == "http.response.start":
                    # The route's name, since paths are without number.
                    route = getattr(scope.get("route"), "name", "none")
                    seconds.labels(route, message["status"]).observe(time.perf_counter() - started)
                await send(message)

            await answer(scope, receive, observed)

        return handle

    app.add_middleware(timed)

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        for state, count in context.records.counts().items():
            jobs.labels(state).set(count)
        text = prometheus.generate_latest(registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

"""What every request passes before a route sees it: the token, and the limit on its size."""

import secrets
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adaptlam.service.admission import Limits

PAGE = {
    "/" if file.suffix == ".html" else f"/{file.name}": file
    for file in Path(__file__).with_name("static").iterdir()
}
# These hold nothing of any job.
OPEN = (*PAGE, "/health", "/openapi.json")
UPLOADS = "/v1/datasets"
_HEADERS = {
    # Reports have their styles and plots inside them.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Gate:
    def __init__(self, app: ASGIApp, token: str, limits: Limits) -> None:
        self._app, self._token, self._limits = app, token.encode(), limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, limits, received = Headers(scope=scope), self._limits, 0
        limit = limits.upload_bytes if scope["path"] == UPLOADS else limits.body_bytes
        too_large = f"The request is over the limit of {limit:,} bytes. Send less."

        async def counted() -> Message:
            # A chunked request does not say how long it is.
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._app
        if scope["path"] not in OPEN and not self._has_token(headers):
            detail = "The token is missing or wrong. Send the service's, as a bearer token."
            answer = JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        elif int(headers.get("content-length", 0)) > limit:
            answer = JSONResponse({"detail": too_large}, 413)
        await answer(scope, counted, marked)

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self._token)

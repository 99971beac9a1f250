"""Authentication, and limits on the size of request bodies."""

import asyncio
import base64
import hmac
import ipaddress
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from classwise.errors import InputError
from classwise.serve.rows import RequestError, problem
from classwise.serve.service import to_json

MAX_BODY_BYTES = 32_000_000
MAX_WAITING_BYTES = 8 * MAX_BODY_BYTES
MAX_UPLOAD_SECONDS = 60

_HEADERS = {401: {"WWW-Authenticate": 'Basic realm="classwise"'}, 503: {"Retry-After": "1"}}


def error_response(error: RequestError) -> Response:
    """Return the response that tells a client what was wrong."""
    body = to_json({"detail": error.problems})
    return Response(body, error.status, _HEADERS.get(error.status), "application/json")


def is_loopback(host: str) -> bool:
    """Tell whether a name or an address can only mean this machine.

    >>> is_loopback("localhost"), is_loopback("::1"), is_loopback("localhost.example")
    (True, True, False)
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def checked_key(key: str | None, source: str) -> str | None:
    """Return a key without its padding. An empty one would let in whoever sends none."""
    if key is not None and not (key := key.strip()):
        raise InputError(f"{source} is empty. Set it to a secret, or leave it unset.")
    return key


class AccessMiddleware:
    """Lets a request through if it has the key. `/health` is open.

    Without a key, a request must come from this machine, and ask for it by its own name. A web page
    could otherwise point another name at this machine and read the responses (DNS rebinding).
    """

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_guarded = scope["type"] == "http" and scope["path"] != "/health"
        error = self._check(scope) if is_guarded else None
        await (error_response(error) if error else self._app)(scope, receive, send)

    def _check(self, scope: Scope) -> RequestError | None:
        headers = dict(scope["headers"])
        if self._key is not None:
            if hmac.compare_digest(_sent_key(headers), self._key.encode()):
                return None
            return RequestError(401, problem("Send the API key as 'Authorization: Bearer KEY'."))
        host = headers.get(b"host", b"localhost").decode("latin-1")
        name = host[1:].partition("]")[0] if host[:1] == "[" else host.partition(":")[0]
        client = scope.get("client")  # A Unix socket has none.
        if is_loopback(name) and (not client or is_loopback(client[0])):
            return None
        message = (
            "This server answers only its own machine, as localhost. To answer others, start it "
            "with CLASSWISE_API_KEY set, or with --public."
        )
        return RequestError(403, problem(message))


def _sent_key(headers: dict[bytes, bytes]) -> bytes:
    """Return a bearer token, or the password that a browser sends."""
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"basic":
        return token.strip()
    try:
        return base64.b64decode(token).partition(b":")[2]
    except ValueError:
        return b""


class BodyReader:
    """Reads bodies, within the limits on each one and on all that are held at once."""

    def __init__(self) -> None:
        self._buffered_bytes = 0  # Only the event loop's thread changes it.

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytes]:
        """Yield the whole body, which counts as held until the block ends."""
        body = bytearray()
        try:
            await self._read(request, body)
            yield bytes(body)
        finally:
            self._buffered_bytes -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        _check_size(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(MAX_UPLOAD_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._buffered_bytes += len(chunk)
                    _check_size(len(body))
                    if self._buffered_bytes > MAX_WAITING_BYTES:
                        raise RequestError(503, problem("The server is busy. Try again."))
        except (TimeoutError, ClientDisconnect):
            message = f"The body did not arrive within {MAX_UPLOAD_SECONDS} s."
            raise RequestError(408, problem(message)) from None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        message = f"The body has more than {MAX_BODY_BYTES:,} bytes. Send fewer rows at a time."
        raise RequestError(413, problem(message))

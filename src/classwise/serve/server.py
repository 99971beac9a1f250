"""Listening, and running the application on Uvicorn with a log that holds no value of any row."""

import asyncio
import logging
import socket
import traceback
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from classwise.errors import InputError

MAX_HEADER_BYTES, MAX_HEADER_SECONDS = 1_000_000, 60

_SHUTDOWN_SECONDS = 10


class _BoundedHeadersProtocol(HttpToolsProtocol):
    """Drops a connection whose headers go on and on, or never come.

    The parser would keep all of them, and Uvicorn times out only the pause after an answer.
    """

    _header_bytes = 0
    _timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(MAX_HEADER_SECONDS, transport.close)

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(error)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if self._timer.cancelled():
            self._timer = self.loop.call_later(MAX_HEADER_SECONDS, self.transport.close)

    def on_headers_complete(self) -> None:
        self._timer.cancel()
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()


class _RedactingFormatter(logging.Formatter):
    """Shows where an exception arose and its type, but not its message, which may quote a row."""

    def formatException(self, details: Any) -> str:
        return "".join([*traceback.format_tb(details[2]), details[0].__name__])


_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": _RedactingFormatter, "fmt": "%(levelname)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {"uvicorn": {"handlers": ["stderr"], "level": "WARNING", "propagate": False}},
}


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket. Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        why = str(getattr(error, "strerror", None) or error).partition(" (while")[0].rstrip(".")
        raise InputError(
            f"Cannot listen on {host}, port {port}: {why}. Choose another --host or --port."
        ) from error
    # An answer is two writes, and the second must not wait for the first to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: ASGIApp, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Answer requests until Ctrl-C or a request to terminate, then finish those in hand."""

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            on_ready()

    config = uvicorn.Config(
        app,
        log_config=_LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=_BoundedHeadersProtocol,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    Server(config).run([listener])

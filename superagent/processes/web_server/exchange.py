"""One request and its response. A thread is used only after the whole request has arrived, and not for sending."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import Any
from wsgiref.types import WSGIApplication, WSGIEnvironment

from tornado import httputil
from tornado.http1connection import HTTP1Connection
from tornado.iostream import StreamClosedError

from superagent.processes.web_server import wsgi
from superagent.processes.web_server.clients import Clients

URL_CHARACTERS = 8190
# A request body may lag behind this rate by at most `Site.timeout_seconds`.
MIN_BYTES_PER_SECOND = 1000
# A larger body waits in a temporary file.
_IN_MEMORY_BYTES = 64 * 1024
_WRITTEN_BYTES = 64 * 1024
# Read and discard this much of a refused body. Many clients send it all first, and would only see a broken pipe.
_DISCARDED_BYTES = 256 * 1024 * 1024

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Site:
    application: WSGIApplication
    # The largest body for a path.
    body_limit: Callable[[str], int]
    # The threads for a path and the size of a body.
    threads: Callable[[str, int], Executor]
    # How long a client may take to send its headers, stay silent, or read the next part of a response.
    timeout_seconds: float = 30


class Exchange(httputil.HTTPMessageDelegate):
    def __init__(self, site: Site, clients: Clients, connection: HTTP1Connection) -> None:
        self._site, self._clients, self._connection = site, clients, connection
        self._client = clients.begin_request(connection.stream)
        self._loop = asyncio.get_running_loop()
        self._environ: WSGIEnvironment = {}
        self._body = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115  It outlives this call.
        self._size = self._limit = 0
        self._is_refused = self._has_answered = False
        self._deadline = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def headers_received(self, start_line: Any, headers: httputil.HTTPHeaders) -> None:
        context: Any = self._connection.context
        try:
            self._environ = wsgi.environment(start_line, headers, context.remote_ip)
            announced = int(headers.get("Content-Length", "0"))
        except ValueError as error:
            raise httputil.HTTPInputError(str(error)) from None
        self._limit = self._site.body_limit(self._environ["PATH_INFO"])
        self._connection.set_max_body_size(max(announced, self._limit) + _DISCARDED_BYTES)
        self._deadline = self._loop.time() + self._site.timeout_seconds
        self._timer = self._loop.call_at(self._deadline, self._check_deadline)
        if len(start_line.path) > URL_CHARACTERS:
            self._refuse(414, f"The URL is longer than the limit of {URL_CHARACTERS:,} characters.")
        elif announced > self._limit:
            self._refuse_size()
        if self._is_refused and "Expect" in headers:
            self._connection.finish()

    def data_received(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > self._limit and not self._is_refused:
            self._refuse_size()
        if not self._is_refused:
            latest = self._loop.time() + self._site.timeout_seconds
            self._deadline = min(self._deadline + len(chunk) / MIN_BYTES_PER_SECOND, latest)
            self._body.write(chunk)
            self._clients.set_buffered(self._client, self._size)

    def finish(self) -> None:
        self._stop_timer()
        if self._is_refused:
            self._connection.finish()
            self._connection.close()
        else:
            self._client.is_served = True
            self._responding = self._loop.create_task(self._respond())

    def on_connection_close(self) -> None:
        self._stop_timer()
        self._body.close()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _check_deadline(self) -> None:
        if self._loop.time() < self._deadline:
            self._timer = self._loop.call_at(self._deadline, self._check_deadline)
            return
        if not self._is_refused:
            self._refuse(408, "The body of the request came too slowly.")
        self._connection.close()

    def _refuse_size(self) -> None:
        self._refuse(413, f"The request is larger than the limit of {self._limit:,} bytes.")

    def _refuse(self, status: int, detail: str) -> None:
        self._is_refused = True
        self._body.close()
        self._clients.set_buffered(self._client, 0)
        body = json.dumps({"detail": detail}).encode()
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body))), ("Connection", "close")]
        self._write_head(f"{status} {HTTPStatus(status).phrase}", headers, body)

    def _write_head(self, status: str, named: list[tuple[str, str]], start: bytes) -> "asyncio.Future[None]":
        headers = httputil.HTTPHeaders({"Date": httputil.format_timestamp(time.time())})
        for name, value in named:
            headers.add(name, value.strip())
        code, _, reason = status.partition(" ")
        line = httputil.ResponseStartLine("HTTP/1.1", int(code), reason)
        self._has_answered = True
        return self._connection.write_headers(line, headers, b"" if self._wants_no_body else start)

    @property
    def _wants_no_body(self) -> bool:
        return bool(self._environ["REQUEST_METHOD"] == "HEAD")

    async def _respond(self) -> None:
        call = wsgi.Call(self._site.application, self._environ, self._body)
        threads = self._site.threads(self._environ["PATH_INFO"], self._size)
        try:
            while not call.is_over and not (self._has_answered and self._wants_no_body):
                self._client.is_served = True
                piece = await self._loop.run_in_executor(threads, call.next_piece)
                self._client.is_served = False
                await self._send(call, piece)
            self._connection.finish()
        except (StreamClosedError, TimeoutError):
            self._connection.close()
        except Exception:
            logger.exception("The response to %s broke off", self._environ["PATH_INFO"])
            if not self._has_answered:
                self._refuse(500, "It met an internal error; the log has more.")
            self._connection.close()
        finally:
            self._body.close()
            if not call.is_over:
                threads.submit(call.close)

    async def _send(self, call: wsgi.Call, piece: bytes) -> None:
        self._clients.set_buffered(self._client, len(piece))
        sent = 0
        if not self._has_answered:
            sent = _WRITTEN_BYTES
            await self._until_read(self._write_head(call.status, call.headers, piece[:sent]))
        for start in () if self._wants_no_body else range(sent, len(piece), _WRITTEN_BYTES):
            await self._until_read(self._connection.write(piece[start : start + _WRITTEN_BYTES]))

    async def _until_read(self, written: "asyncio.Future[None]") -> None:
        async with asyncio.timeout(self._site.timeout_seconds):
            await written
        if self._client.stream.closed():
            raise StreamClosedError
        self._clients.note_progress(self._client)

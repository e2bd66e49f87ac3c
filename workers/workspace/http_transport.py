"""Requests to an executor that has an address of its own. `relay` carries those to a Machine."""

import http.client
import select
import weakref
from collections import deque
from contextlib import closing, suppress
from http import HTTPStatus
from urllib.parse import quote, urlsplit

from django.conf import settings

from tasks.models import Executor
from workers.errors import NeedsHuman
from workers.executor import protocol

ANSWER_SECONDS = 120

_Idle = deque[tuple[str, http.client.HTTPConnection]]


class Connections:
    """Those of one lease, which several threads may use."""

    def __init__(self) -> None:
        self._idle: _Idle = deque()
        weakref.finalize(self, _close, self._idle)

    def post(self, executor: Executor, body: bytes) -> bytes:
        connection = self._kept(executor) or _connection(executor, ANSWER_SECONDS)
        try:
            response = _ask(connection, executor, "POST", "/", body, Authorization=f"Bearer {settings.EXECUTOR_TOKEN}")
            if response.status != HTTPStatus.OK:
                raise NeedsHuman(
                    f"The executor {executor.name} answered {response.status} {response.reason}; "
                    "check that it has the Workers' SUPERAGENT_EXECUTOR_TOKEN."
                )
            answer = response.read()
        except BaseException:
            connection.close()
            raise
        self._idle.append((executor.url, connection))
        return answer

    def _kept(self, executor: Executor) -> http.client.HTTPConnection | None:
        """Not one that the executor has hung up on, or a command sent on it would count as perhaps begun."""
        with suppress(IndexError):
            url, connection = self._idle.pop()
            if url == executor.url and connection.sock:
                poll = select.poll()
                poll.register(connection.sock, select.POLLIN)
                if not poll.poll(0):
                    return connection
            connection.close()
        return None


def answers(executor: Executor) -> bool:
    with closing(_connection(executor, 3)) as connection, suppress(OSError, http.client.HTTPException):
        _ask(connection, executor, "GET", "/healthz")
        return True
    return False


def _connection(executor: Executor, seconds: float) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(urlsplit(executor.url).netloc, timeout=seconds)


def _ask(
    connection: http.client.HTTPConnection,
    executor: Executor,
    method: str,
    path: str,
    body: bytes | None = None,
    **headers: str,
) -> http.client.HTTPResponse:
    connection.request(method, path, body, {**headers, protocol.ADDRESSEE: quote(executor.name)})
    response = connection.getresponse()
    if response.status == HTTPStatus.MISDIRECTED_REQUEST:
        raise ConnectionRefusedError(f"Another executor now has the address of {executor.name}.")
    return response


def _close(idle: _Idle) -> None:
    for _, connection in idle:
        connection.close()

"""Calls the WSGI application, and reads its response one piece at a time."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any
from urllib.parse import unquote, urlsplit
from wsgiref.types import WSGIApplication, WSGIEnvironment

from tornado.httputil import HTTPHeaders, RequestStartLine

PIECE_BYTES = 256 * 1024


def environment(line: RequestStartLine, headers: HTTPHeaders, peer: str) -> WSGIEnvironment:
    """Build the WSGI environment, except for the body. Raise ValueError if the request target is not a URL."""
    path, _, query = line.path.partition("?")
    # Drop names with an underscore, with which a client could spoof a header that the proxy sets.
    named = {name.upper().replace("-", "_"): value for name, value in headers.items() if "_" not in name}
    is_https = peer in ("127.0.0.1", "::1") and named.get("X_FORWARDED_PROTO") == "https"
    return {
        **{name if name == "CONTENT_TYPE" else f"HTTP_{name}": value for name, value in named.items()},
        "REQUEST_METHOD": line.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(path if path.startswith("/") else urlsplit(path).path, "latin-1"),
        "QUERY_STRING": query,
        "REMOTE_ADDR": peer,
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "80",
        "SERVER_PROTOCOL": line.version,
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "https" if is_https else "http",
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }


class Call:
    """Each method runs in a thread, which it leaves with no database connection."""

    def __init__(self, application: WSGIApplication, environ: WSGIEnvironment, body: IO[bytes]) -> None:
        self._application = application
        self._environ = {**environ, "CONTENT_LENGTH": str(body.tell()), "wsgi.input": body}
        body.seek(0)
        self._response: Iterable[bytes] = ()
        self._chunks: Iterator[bytes] | None = None
        self.status = ""
        self.headers: list[tuple[str, str]] = []
        self.is_over = False

    def next_piece(self) -> bytes:
        if self._chunks is None:
            self._response = self._application(self._environ, self._start_response)
            self._chunks = iter(self._response)
        piece, size = [], 0
        for chunk in self._chunks:
            piece.append(chunk)
            if (size := size + len(chunk)) >= PIECE_BYTES:
                break
        else:
            self.close()
        return b"".join(piece)

    def close(self) -> None:
        self.is_over = True
        if close := getattr(self._response, "close", None):
            close()

    def _start_response(self, status: str, headers: list[tuple[str, str]], error: Any = None) -> Callable[..., None]:
        self.status, self.headers = status, headers
        return _refuse_to_write


def _refuse_to_write(data: bytes) -> None:
    raise NotImplementedError("A response must be returned, not written.")

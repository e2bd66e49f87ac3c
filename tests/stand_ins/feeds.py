"""A web server of feeds, which honours conditional requests."""

import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer


class Feeds(HTTPServer):
    """`pages` maps a path to a body, to a status, or to the address that it has moved to."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages: dict[str, bytes | int | str] = {}
        self.statuses: list[int] = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.pages.get(self.path, 404)
        if isinstance(page, int):
            return self._answer(page)
        if isinstance(page, str):
            return self._answer(301, Location=page)
        tag = f'"{zlib.crc32(page)}"'
        return self._answer(304) if self.headers["If-None-Match"] == tag else self._answer(200, page, ETag=tag)

    def _answer(self, status, body=b"", **headers):
        self.server.statuses.append(status)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

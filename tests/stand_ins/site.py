"""A web site on loopback, with the pages that a test gives it."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.requests = {}, []

    def page(self, path, body="", status=200, **headers):
        """A path that is given several answers gives them in turn, and repeats the last."""
        named = {name.replace("_", "-"): value for name, value in ({"content_type": "text/html"} | headers).items()}
        self.pages.setdefault(path, []).append((status, named, body.encode() if isinstance(body, str) else body))
        return self.url + path


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        answers = self.server.pages.get(self.path.partition("?")[0], [(404, {}, b"")])
        status, headers, body = answers.pop(0) if answers[1:] else answers[0]
        self.send_response(status)
        for name, value in (headers | {"content-length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()

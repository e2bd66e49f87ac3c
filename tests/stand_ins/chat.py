"""What the chats' stand-ins share: a server on loopback, planned failures, and a WebSocket."""

import json
import queue
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx2


@dataclass
class Sent:
    """A message that the agent posted."""

    id: str
    chat: str
    reply_to: str | None
    text: str
    kind: str
    body: dict
    file: tuple[str, bytes] | None = None


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes

    @property
    def token(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ")


@dataclass
class Answer:
    body: dict | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.take(Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body))
        data = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


class ChatStandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # Where callbacks go. With Django's test client as `client`, a path is enough.
        self.hook_url = ""
        self.client = None
        self.sent: list[Sent] = []
        self.requests: list[Request] = []
        self.connections = queue.Queue()
        self._failures = []
        self._sockets = None
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def fail(self, path_end, answer=None, *, after_acting=False):
        """The next request whose path ends so gets this answer, or 502."""
        self._failures.append((path_end, answer or Answer(b"Bad Gateway", 502), after_acting))

    def take(self, request):
        with self._lock:
            self.requests.append(request)
            failure = next((each for each in self._failures if request.path.endswith(each[0])), None)
            if failure is None:
                return self.answer(request)
            self._failures.remove(failure)
            if failure[2]:
                self.answer(request)
            return failure[1]

    def answer(self, request) -> Answer:
        raise NotImplementedError

    def post(self, body: bytes, headers: dict, content_type="application/json"):
        if self.client:
            return self.client.post(self.hook_url, body, content_type=content_type, headers=headers)
        headers = {"Content-Type": content_type, **headers}
        return httpx2.post(self.hook_url, content=body, headers=headers, timeout=60, trust_env=False)

    def socket_url(self):
        """Each connection that is made to it appears in `connections`, and stays open until one side closes it."""
        from websockets.sync.server import serve

        def hold(connection):
            self.connections.put(connection)
            connection.recv_events_thread.join()

        if self._sockets is None:
            self._sockets = serve(hold, "127.0.0.1", 0)
            threading.Thread(target=self._sockets.serve_forever, daemon=True).start()
        return f"ws://127.0.0.1:{self._sockets.socket.getsockname()[1]}"

    def close(self):
        if self._sockets:
            self._sockets.shutdown()
        self.shutdown()
        self.server_close()

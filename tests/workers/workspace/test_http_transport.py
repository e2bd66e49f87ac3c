import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tasks.models import Executor
from workers.errors import NeedsHuman
from workers.workspace import http_transport


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.server.callers.append(self.connection)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(int(body) if body.isdigit() else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def serve():
        server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
        server.callers = []
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return Executor(name="local", url=f"http://127.0.0.1:{server.server_port}"), server.callers

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def test_a_connection_is_kept_until_the_executor_hangs_up(serve):
    (executor, callers), connections = serve(), http_transport.Connections()
    assert [connections.post(executor, body) for body in (b"one", b"two")] == [b"one", b"two"]
    assert len(callers) == 1
    callers[0].shutdown(socket.SHUT_RDWR)
    assert connections.post(executor, b"three") == b"three"
    assert len(callers) == 2


def test_a_task_that_moves_does_not_call_its_old_executor(serve):
    (old, old_callers), (new, new_callers), connections = serve(), serve(), http_transport.Connections()
    connections.post(old, b"one")
    connections.post(new, b"two")
    assert len(old_callers) == len(new_callers) == 1


@pytest.mark.parametrize(("status", "error"), [(b"401", NeedsHuman), (b"421", ConnectionRefusedError)])
def test_a_refusal_does_not_spoil_the_next_request(serve, status, error):
    (executor, _), connections = serve(), http_transport.Connections()
    with pytest.raises(error):
        connections.post(executor, status)
    assert connections.post(executor, b"next") == b"next"

"""A laptop meets servers that are not ours: a hotel's login page, a proxy's refusal, a notice of maintenance."""

import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.stack import ROOT, until


@pytest.mark.parametrize(
    ("status", "kind", "body"),
    [
        (200, "text/html", b"<h1>Accept our terms</h1>"),
        (200, "application/json", b'{"status": "maintenance"}'),
        (200, "application/json", b"7"),
        (403, "application/json", b'{"message": "Join the VPN."}'),
    ],
)
def test_a_machine_keeps_asking_through_answers_that_are_not_webs(tmp_path, status, kind, body):
    asked = Counter()

    class Stranger(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            asked[self.path] += 1
            self.send_response_only(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        argv = [sys.executable, "-m", "workers.executor", "connect", f"http://127.0.0.1:{server.server_port}"]
        argv += ["--token", "t", "--name", "laptop", "--root", tmp_path, "--no-sandbox"]
        daemon = subprocess.Popen(argv, cwd=ROOT, stderr=subprocess.PIPE, text=True)
        try:
            until("both to be asked again", lambda: len(asked) == 2 and min(asked.values()) > 1)
        finally:
            daemon.terminate()
            server.shutdown()
    said = daemon.communicate()[1]
    assert "will keep trying" in said and "Traceback" not in said

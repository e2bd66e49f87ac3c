import gzip
import logging
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from superagent.channels import registry
from superagent.observability import logs
from tasks.models import Channel

PROCESS = """
import logging, os, threading
from superagent.processes import set_up
set_up()
key, old, shaped = os.environ["OPENAI_API_KEY"], "an-older-" + "tangerine", "ghp_" + "tangerine" * 4

def fail(words):
    raise ValueError(f"{words} {key}")

logging.getLogger("celery").warning("argument %s", old)
try:
    fail("traceback")
except ValueError:
    logging.getLogger("workers").exception("logged %s", shaped)
thread = threading.Thread(target=fail, args=["thread"])
thread.start(), thread.join()
fail("crash")
"""


def test_no_secret_reaches_a_log_a_traceback_or_sentry():
    reports = []

    class Sentry(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reports.append(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Sentry) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        variables = {
            "OPENAI_API_KEY": "the-tangerine-key",
            "SUPERAGENT_OLD_SECRET_KEYS": "another-key,an-older-tangerine",
            "SENTRY_DSN": f"http://key@127.0.0.1:{server.server_port}/1",
        }
        done = subprocess.run(
            [sys.executable, "-"], input=PROCESS, env=os.environ | variables, capture_output=True, text=True
        )
        server.shutdown()
    log, reported = done.stderr, b"".join(reports).decode()
    assert all(f"{place} [redacted]" in log for place in ("argument", "logged", "traceback", "thread", "crash")), log
    assert reported.count('"type":"ValueError"') == 3
    assert "tangerine" not in log + reported


def test_a_channels_secret_is_hidden_from_its_first_use_with_no_query():
    registry.connect(Channel(name="logged", kind="webhook", settings={"secret": "a-shared-quince"}))
    line = logs.Formatter().format(logging.makeLogRecord({"msg": "Bad header a-shared-quince"}))
    assert line.endswith("Bad header [redacted]")

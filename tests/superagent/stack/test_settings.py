"""Settings are read once, so each test asks a new process."""

import gzip
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.stack import ROOT


def manage(*arguments, **environment):
    command = [sys.executable, ROOT / "manage.py", *arguments]
    return subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True, timeout=120)


def shell(code, **environment):
    return manage("shell", "--no-imports", "-c", code, **environment)


def test_with_no_stack_a_command_that_needs_a_database_says_so():
    done = manage("showmigrations")
    (sentence,) = done.stderr.splitlines()
    assert done.returncode == 1 and "DATABASE_URL" in sentence


def test_the_public_url_is_an_allowed_host_and_a_trusted_origin():
    code = "from django.conf import settings as s; print(s.ALLOWED_HOSTS[-1], *s.CSRF_TRUSTED_ORIGINS)"
    done = shell(code, SUPERAGENT_PUBLIC_URL="https://agent.example.org:8443/")
    assert done.stdout.split() == ["agent.example.org", "https://agent.example.org:8443"], done.stderr


def test_a_public_url_with_no_scheme_is_one_sentence():
    (sentence,) = manage("check", SUPERAGENT_PUBLIC_URL="agent.example.org").stderr.splitlines()
    assert "SUPERAGENT_PUBLIC_URL must look like" in sentence


def test_sentry_gets_the_error_but_no_locals_extras_or_earlier_lines():
    reports = []

    class Sentry(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reports.append(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
            self.send_response(200)
            self.end_headers()

    code = """
import logging, os
prompt = os.environ["PROMPT"]
logger = logging.getLogger("workers")
logger.warning("Sending %s", prompt)
try:
    1 / 0
except ZeroDivisionError:
    logger.exception("It broke", extra={"data": prompt})
"""
    with HTTPServer(("127.0.0.1", 0), Sentry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        shell(code, PROMPT="tangerine", SENTRY_DSN=f"http://key@127.0.0.1:{server.server_port}/1")
        server.shutdown()
    assert b"ZeroDivisionError" in b"".join(reports)
    assert b"tangerine" not in b"".join(reports)

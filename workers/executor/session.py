"""One running sandbox, seen from outside: requests go to the runner in it, and answers come back in any order."""

import itertools
import json
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import sandbox
from .protocol import Refusal

_LONGEST_ANSWER = 4 * 1024 * 1024
_BOOT = "import sys; sys.path.append(sys.argv[1]); from inside.runner import main; main()"

# A sandbox dies with the thread that spawned it, so one lasting thread spawns them all.
_spawner = ThreadPoolExecutor(1, "spawner")


class Session:
    def __init__(self, confine: list[str], folder: Path, library: Path) -> None:
        """`confine` starts the command line, and `library` is where the runner then finds its code."""
        argv = [*confine, str(sandbox.PYTHON), "-I", "-S", "-X", "utf8", "-c", _BOOT, str(library)]
        # Unlike a pipe, a socket cannot be opened through /proc by the commands that run beside the runner.
        self._socket, theirs = socket.socketpair()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            end = theirs.fileno()
            self._process = _spawner.submit(
                lambda: subprocess.Popen(
                    argv, cwd=folder, env={}, stdin=end, stdout=end, stderr=self._errors, start_new_session=True
                )
            ).result()
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._pending: dict[int, Future[dict[str, Any]]] = {}
        self._why_ended = ""
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def alive(self) -> bool:
        return not self._why_ended

    def call(self, op: str, **arguments: object) -> dict[str, Any]:
        answer: Future[dict[str, Any]] = Future()
        with self._lock:
            if self._why_ended:
                raise Refusal("environment", self._why_ended)
            number = next(self._numbers)
            self._pending[number] = answer
            with suppress(OSError):  # The listener sees the same end, and says why.
                self._socket.sendall(json.dumps({"number": number, "op": op, "arguments": arguments}).encode() + b"\n")
        return answer.result()

    def stop(self, why: str = "its sandbox was stopped") -> None:
        """End the runner and all that it started, and wait until they are gone."""
        self._why_ended = self._why_ended or why
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        try:
            self._process.wait(1)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _listen(self) -> None:
        # Whatever comes out of a sandbox is data, so anything that is not a well-formed answer ends the session.
        with self._socket.makefile("rb") as lines, suppress(OSError, ValueError, LookupError, TypeError):
            while line := lines.readline(_LONGEST_ANSWER):
                reply = json.loads(line)
                answer = self._pending[reply["number"]]
                if "refused" in reply:
                    answer.set_exception(Refusal(reply["refused"], reply["message"]))
                else:
                    answer.set_result(reply["result"])
                del self._pending[reply["number"]]
        with self._errors:
            self._errors.seek(0)
            said = " ".join(self._errors.read(1000).decode(errors="replace").split())
        self.stop(f"its sandbox ended unexpectedly{f' ({said})' if said else ''}")
        with self._lock:
            self._socket.close()
            for answer in self._pending.values():
                answer.set_exception(Refusal("environment", self._why_ended))

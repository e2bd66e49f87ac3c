"""A proxy between a Worker and a stdio server, run as `python -I relay.py COMMAND…` in its own process group.

The SDK would buffer whatever a server prints, and nothing would end a server whose Worker was killed.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, NoReturn

# The limits on a server's output between one request and the next.
MOST_BYTES = 16 * 2**20
MOST_LINES = 5000
STDERR_BYTES = 1000
GRACE_SECONDS = 1.5


class Relay:
    def __init__(self, command: list[str]) -> None:
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.bytes = self.lines = 0
        self.stderr_tail = b""
        self.stderr_reader = threading.Thread(target=self.keep_stderr_tail, args=[self.server.stderr], daemon=True)

    def run(self) -> NoReturn:
        assert self.server.stdout
        self.stderr_reader.start()
        threading.Thread(target=self.pass_requests, args=[self.server.stdin], daemon=True).start()
        with suppress(OSError):
            while line := self.server.stdout.readline(MOST_BYTES + 1):
                self.bytes, self.lines = self.bytes + len(line), self.lines + 1
                if len(line) > MOST_BYTES or self.bytes > MOST_BYTES or self.lines > MOST_LINES:
                    self.end(b"It sent too much, and was stopped.")
                # Some servers print a banner.
                if line.lstrip().startswith(b"{"):
                    sys.stdout.buffer.write(line)
                    sys.stdout.buffer.flush()
        self.stderr_reader.join(GRACE_SECONDS)
        self.end(self.stderr_tail)

    def pass_requests(self, to: IO[bytes]) -> None:
        with suppress(OSError), to:
            for line in sys.stdin.buffer:
                self.bytes = self.lines = 0
                to.write(line)
                to.flush()
        with suppress(subprocess.TimeoutExpired):
            self.server.wait(GRACE_SECONDS)
        self.stderr_reader.join(0.1)
        self.end(self.stderr_tail)

    def keep_stderr_tail(self, stream: IO[bytes]) -> None:
        while chunk := os.read(stream.fileno(), 65536):
            self.stderr_tail = (self.stderr_tail + chunk)[-STDERR_BYTES:]

    def end(self, why: bytes) -> NoReturn:
        with suppress(OSError):
            os.write(2, why)
        # Kill the group that this process leads, never one that it was started in.
        os.killpg(os.getpid(), signal.SIGKILL)
        raise AssertionError


if __name__ == "__main__":
    try:
        relay = Relay(sys.argv[1:])
    except OSError as error:
        sys.exit(f"Its command cannot be run: {error.strerror}.")
    relay.run()

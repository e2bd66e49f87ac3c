"""One process of the stack, through its deaths and restarts."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from superagent.stack.home import Home
from superagent.stack.status import Process

STALE_SECONDS = 15  # a child that leaves its health file untouched this long is restarted
START_SECONDS = 120  # and so is one that never becomes ready
STEADY_SECONDS = 10  # a child that was ready this long has stopped "dying again and again"
LOG_BYTES = 20_000_000


@dataclass
class Child:
    """It is ready once `probe` says so. With no probe it must touch its health file, to become ready and to live on."""

    name: str
    home: Home
    argv: Sequence[str | Path]
    environment: Mapping[str, str] = field(repr=False)
    probe: Callable[[], bool] | None = None
    before_start: Callable[[], None] = lambda: None
    stop_signal: signal.Signals = signal.SIGTERM
    stops_last: bool = False  # others need it while they stop

    process: Process | None = field(default=None, init=False)
    deaths: int = field(default=0, init=False)  # in a row
    _popen: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _start_at: float = field(default=0, init=False)
    _ready_at: float | None = field(default=None, init=False)
    _well_at: float = field(default=0, init=False)
    _touched: int = field(default=0, init=False)

    @property
    def log(self) -> Path:
        return self.home.logs / f"{self.name}.log"

    @property
    def ready(self) -> bool:
        return self._ready_at is not None

    def tend(self) -> str:
        """Do what is due: start it, see whether it is well, or bury it. Return what went wrong, if anything did."""
        now = time.monotonic()
        if not self._popen:
            return self._start() if now >= self._start_at else ""
        if (code := self._popen.poll()) is not None:
            return self._died(f"was killed by signal {-code}" if code < 0 else f"ended with code {code}")
        if (self.ready or self.probe()) if self.probe else self._touched_health_file():
            self._well_at = now
            if self.process and not self.ready:
                self._ready_at, self.process = now, replace(self.process, ready=True)
        elif now - self._well_at > (STALE_SECONDS if self.ready else START_SECONDS):
            return self._died("stopped responding" if self.ready else "did not become ready")
        self._rotate_log()
        return ""

    def ask_to_stop(self) -> None:
        if self._popen:
            self._popen.send_signal(self.stop_signal)
            self._popen.send_signal(signal.SIGCONT)

    def end(self, grace: float = 0) -> None:
        if self._popen and self.process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._popen.wait(grace)
            self.process.kill()
            # What it left in its group, such as gunicorn's worker, would hold on to its port.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._popen.pid, signal.SIGKILL)
            self._popen.wait()
        self._popen = self._ready_at = None
        if self.process:
            self.process = replace(self.process, ready=False)

    def last_words(self) -> str:
        lines = self.log.read_bytes()[-2000:].decode(errors="replace").strip().splitlines()
        return lines[-1].strip().rstrip(".") if lines else "it wrote nothing"

    def _start(self) -> str:
        health_file(self.home, self.name).unlink(missing_ok=True)
        self.before_start()
        with self.log.open("ab") as log:
            try:
                # In a session of its own Ctrl-C does not reach it, so the supervisor can stop things in order.
                self._popen = subprocess.Popen(
                    self.argv,
                    env=self.environment,
                    cwd=self.home.run,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                log.write(f"{error}\n".encode(errors="replace"))
                return self._died("could not be started")
        self.process = Process.of(self.name, self._popen.pid)
        self._well_at = time.monotonic()
        return ""

    def _died(self, how: str) -> str:
        now = time.monotonic()
        steady = self._ready_at is not None and now - self._ready_at > STEADY_SECONDS
        self.deaths = 1 if steady else self.deaths + 1
        # One that gets as far as being ready is most likely killed by a Task, which is set aside after a few tries.
        longest = 2 if self.ready else 30
        self._start_at = now + (0 if self.deaths <= 2 else min(2 ** min(self.deaths - 3, 5), longest))
        self.end()
        return f"{self.name} {how}"

    def _touched_health_file(self) -> bool:
        # Only a change counts, and not the file's age: after a laptop's sleep every file is old.
        try:
            touched = health_file(self.home, self.name).stat().st_mtime_ns
        except FileNotFoundError:
            return False
        before, self._touched = self._touched, touched
        return touched != before

    def _rotate_log(self) -> None:
        with contextlib.suppress(OSError):
            if self.log.stat().st_size > LOG_BYTES:
                shutil.copyfile(self.log, self.log.with_suffix(".log.1"))
                os.truncate(self.log, 0)


def health_file(home: Home, name: str) -> Path:
    return home.run / f"{name}.health"

"""The runner's child processes: starting them, capturing their output, and suspending, killing and reaping them."""

import itertools
import os
import select
import signal
import subprocess
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from . import processes
from .capture import Capture

MAX_OUTPUT_BYTES = 500_000_000
GRACE_SECONDS = 1

_SHELLS = {"bash", "sh", "dash", "zsh"}
# These hold output back until their input ends.
_FILTERS = {
    "awk",
    "cat",
    "column",
    "cut",
    "gawk",
    "grep",
    "head",
    "jq",
    "mawk",
    "nl",
    "rg",
    "sed",
    "sort",
    "tail",
    "tee",
}
_FILTERS |= {"tr", "uniq", "wc"}

_RUNNER = f"{os.urandom(8).hex()}."

_lock = threading.Lock()
_running: dict[int, "Child"] = {}
_groups: set[int] = set()
_numbers = itertools.count()
any_alive = threading.Event()
_not_suspended = threading.Event()
_not_suspended.set()
# The reading of `clock` when it was paused, and the total length of earlier pauses.
_stopped_at: float | None = None
_stopped_for = 0.0


def clock() -> float:
    """Return monotonic seconds that exclude suspended time, so that no time limit expires during a pause."""
    stopped_at = _stopped_at
    return time.monotonic() - _stopped_for if stopped_at is None else stopped_at


def suspend(suspended: bool) -> None:
    """Suspend all of the runner's processes and block new ones, or resume them."""
    global _stopped_at, _stopped_for
    with _lock:
        if suspended and _stopped_at is None:
            _stopped_at = clock()
            _not_suspended.clear()
            if any_alive.is_set():
                processes.signal_everything(signal.SIGSTOP)
                _freeze(_groups, _RUNNER)
        elif not suspended and _stopped_at is not None:
            _stopped_for = time.monotonic() - _stopped_at
            _stopped_at = None
            processes.signal_everything(signal.SIGCONT)
            _signal(_freeze(_groups, _RUNNER), signal.SIGCONT)
            _not_suspended.set()


class Child:
    def __init__(
        self,
        argv: list[str],
        env: dict[str, str],
        *,
        log: Path | None = None,
        stdin: int | None = None,
        stdout: int | None = None,
    ) -> None:
        """Start a process. Its output is captured, except for what goes to the file descriptor `stdout`."""
        _not_suspended.wait()
        self.exit_code: int | None = None
        self.stopped = ""
        self._started = clock()
        self._exited = threading.Event()
        self.capture, self._size = Capture(log), 0
        self._reading = threading.Lock()
        self._closed = False
        self._drained, self._interrupting = threading.Event(), threading.Lock()
        self._mark = f"{_RUNNER}{next(_numbers)}."
        self._pipe, write_end = os.pipe()
        os.set_blocking(self._pipe, False)
        try:
            with _lock:
                self._process = subprocess.Popen(
                    argv,
                    env={**env, "SUPERAGENT_COMMAND": self._mark},
                    stdin=subprocess.DEVNULL if stdin is None else stdin,
                    stdout=write_end if stdout is None else stdout,
                    stderr=write_end,
                    start_new_session=True,
                )
                _running[self._process.pid] = self
                _groups.add(self._process.pid)
                any_alive.set()
                _start_reaper()
                if not _not_suspended.is_set():  # It was suspended a moment ago.
                    _freeze({self._process.pid}, self._mark)
        except OSError:
            os.close(self._pipe)
            raise
        finally:
            os.close(write_end)
        threading.Thread(target=self._read_to_end, daemon=True).start()

    def wait(self, seconds: float) -> bool:
        """Wait for the process itself, and not for a background child that keeps its output open."""
        deadline = clock() + seconds
        while not self._exited.wait(max(deadline - clock(), 0)) and clock() < deadline:
            _not_suspended.wait()
        return self._exited.is_set()

    def kill(self, why: str) -> None:
        self.stopped = self.stopped or why
        _kill({self._process.pid}, self._mark)

    def interrupt(self, why: str) -> None:
        """Kill it in an order that lets buffered output through, as in `pytest | tail`.

        Programs get SIGINT, and shells are killed so that they start nothing more. Filters go last.
        """
        with self._interrupting:
            self.stopped = self.stopped or why
            frozen = {pid: processes.name_of(pid) for pid in _freeze({self._process.pid}, self._mark) if pid > 0}
            shells = {pid for pid, name in frozen.items() if name in _SHELLS}
            filters = {pid for pid, name in frozen.items() if name in _FILTERS and processes.reads_a_pipe(pid)}
            programs = frozen.keys() - shells - filters
            _signal(programs, signal.SIGINT)
            _signal(programs | filters, signal.SIGCONT)
            _signal(shells, signal.SIGKILL)
            if frozen and not self._drained.wait(GRACE_SECONDS):
                _signal(programs, signal.SIGKILL)
                self._drained.wait(GRACE_SECONDS if filters else 0)
            self.kill(why)
            _signal(programs | filters, signal.SIGKILL)  # `kill` cannot find all that have lost their parent.
            self.wait(5)

    def finish(self, timeout: float) -> dict[str, object]:
        if not self.wait(timeout):
            self.interrupt(f"it ran past its time limit of {timeout:g} s")
        with self._interrupting:  # Another thread's interruption may still bring output.
            pass
        return {
            "exit_code": None if self.stopped else self.exit_code,
            "output": self.output(),
            "stopped": self.stopped,
            "seconds": round(clock() - self._started, 2),
        }

    def output(self) -> str:
        self._read()
        return self.capture.text()

    def _read(self) -> None:
        with self._reading, suppress(BlockingIOError):
            if self._closed:
                return
            chunk = os.read(self._pipe, 1 << 20)  # A pipe's largest capacity.
            self._size += len(chunk)
            self.capture.add(chunk)
            if not chunk:
                self._closed = True

    def _read_to_end(self) -> None:
        """Read to the very end, so that a server left in the background never blocks on its log."""
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        while not self._closed and self._size <= MAX_OUTPUT_BYTES:
            poll.poll()
            self._read()
        if not self._closed:
            self.kill(f"it printed more than {MAX_OUTPUT_BYTES // 1_000_000} MB")
        with self._reading:
            self._closed = True
            os.close(self._pipe)
        self._drained.set()

    def _on_exit(self, status: int) -> None:
        code = self._process.returncode = os.waitstatus_to_exitcode(status)
        self.exit_code = code if code >= 0 else 128 - code  # As a shell reports a signal.
        self._exited.set()


def kill_all(why: str = "its sandbox was stopped") -> bool:
    """Kill all of the runner's processes, and return whether a command was running."""
    with _lock:
        for child in _running.values():
            child.stopped = child.stopped or why
        processes.signal_everything(signal.SIGKILL)
        if not processes.IS_INIT:
            _kill(_groups, _RUNNER)
        _groups.clear()
        return bool(_running)


def _kill(leaders: set[int], mark: str) -> None:
    _signal(_freeze(leaders, mark), signal.SIGKILL)


def _freeze(leaders: set[int], mark: str) -> set[int]:
    """SIGSTOP these commands and their descendants, and return their pids. Stopped processes cannot fork or exit."""
    found = _signal({-leader for leader in leaders}, signal.SIGSTOP)
    while more := processes.started_by(leaders, f"SUPERAGENT_COMMAND={mark}".encode()) - found:
        _signal(more, signal.SIGSTOP)
        found |= more
    return found


def _signal(pids: set[int], number: int) -> set[int]:
    """Send a signal, and return the pids that received it."""
    reached = set()
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
            reached.add(pid)
    return reached


@cache
def _start_reaper() -> None:
    threading.Thread(target=_reap, daemon=True).start()


def _reap() -> None:
    """Reap all children in one thread, because orphans in the sandbox also become the runner's children."""
    while any_alive.wait():
        try:
            pid, status = os.wait()
        except ChildProcessError:
            with _lock:
                if not _running:
                    any_alive.clear()
            continue
        with _lock:
            # Forget empty groups: their ids may be reused by unrelated processes, which must never be killed.
            _groups.intersection_update(-group for group in _signal({-group for group in _groups}, 0))
            if child := _running.pop(pid, None):
                child._on_exit(status)

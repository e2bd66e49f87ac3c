"""Keeps a home's children alive, and its status file true."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import psutil

from superagent.stack.child import START_SECONDS, Child
from superagent.stack.errors import AlreadyRunning, StackError
from superagent.stack.home import Home
from superagent.stack.locks import try_lock
from superagent.stack.status import Process, Status

TICK_SECONDS = 0.1
STOP_SECONDS = 10
DEATHS_AT_START = 4


class Supervisor:
    def __init__(self, home: Home, stopping: Callable[[], bool]) -> None:
        self.home = home
        self.status = Status(Process.of("supervisor", os.getpid()))
        self._stopping = stopping
        self._children: list[Child] = []
        self._published: Status | None = None

    def start(self, *children: Child) -> None:
        self._children += children
        self._tend()

    def wait_for(self, *children: Child) -> None:
        """Tend all children until these are ready, or else all of them. One that cannot start is an error."""
        deadline = time.monotonic() + START_SECONDS
        while late := [child for child in children or self._children if not child.ready]:
            dying = [child for child in self._children if child.deaths >= DEATHS_AT_START]
            if dying or time.monotonic() > deadline:
                child = (dying or late)[0]
                raise StackError(f"The stack's {child.name} did not start ({child.last_words()}): see {child.log}.")
            if self._stopping():
                raise KeyboardInterrupt
            time.sleep(TICK_SECONDS / 2)
            self._tend()

    def serve(self) -> None:
        """Tend the children until it is time to stop."""
        self.status.serving = True
        while not self._stopping():
            try:
                self._tend()
            except OSError as error:  # a full disk, say, which is no reason to take down what still works
                say(f"The supervisor could not do its round ({error}).")
                time.sleep(1)
            time.sleep(TICK_SECONDS)

    def stop(self) -> None:
        self.status.serving = False
        with contextlib.suppress(OSError):
            self.publish()
        for last in (False, True):
            wave = [child for child in self._children if child.stops_last == last]
            for child in wave:
                child.ask_to_stop()
            deadline = time.monotonic() + STOP_SECONDS
            for child in wave:
                child.end(grace=max(0, deadline - time.monotonic()))
        self.home.status_file.unlink(missing_ok=True)

    def publish(self) -> None:
        self.status.processes = [child.process for child in self._children if child.process]
        if self.status != self._published:
            self.status.write(self.home)
            self._published = replace(self.status)

    def _tend(self) -> None:
        for child in self._children:
            if (trouble := child.tend()) and self.status.serving:
                say(f"{time.strftime('%H:%M:%S')} {trouble}, and is restarted. Its log is {child.log}.")
            self.publish()  # after each one: should we be killed, the next supervisor must know of every child


@contextlib.contextmanager
def supervising(home: Home, stopping: Callable[[], bool] = lambda: False) -> Iterator[Supervisor]:
    """Become a home's one supervisor. On the way out, all its children are stopped."""
    home.create()
    with home.supervisor_lock.open("a") as lock:
        if not try_lock(lock):
            other = Status.read(home)
            where = f" at {other.url} (pid {other.supervisor.pid})" if other and other.url else ""
            raise AlreadyRunning(
                f"A stack is already running for {home.path}{where}: use it, stop it, or set another SUPERAGENT_HOME."
            )
        if killed := Status.read(home):
            _end_leftovers(killed)
        supervisor = Supervisor(home, stopping)
        try:
            supervisor.publish()
            yield supervisor
        finally:
            supervisor.stop()


def _end_leftovers(killed: Status) -> None:
    for leftover in reversed(killed.processes):
        if leftover.name == "postgres" and (process := leftover.find()):
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGINT)  # a clean stop spares the next start seconds of recovery
            leftover.wait(STOP_SECONDS)
        leftover.kill()


def say(news: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone
        print(news, file=sys.stderr, flush=True)

"""The status file, in which a supervisor publishes its stack's addresses and processes."""

import contextlib
import json
import time
from dataclasses import asdict, dataclass, field
from typing import Self

import psutil

from superagent.stack.home import Home, write_private

# `migrate` prints this line, and the supervisor looks for it.
MADE_ADMIN = "Made the first admin, named admin."

# The model's name in a temporary stack that was started without one.
NO_MODEL = "no-model"


@dataclass(frozen=True)
class Process:
    name: str
    pid: int
    # The start time, in seconds after boot so that clock changes do not matter. It guards against reuse of the pid.
    born: float
    ready: bool = False

    @classmethod
    def of(cls, name: str, pid: int) -> Self:
        return cls(name, pid, _start_time(psutil.Process(pid)))

    def find(self) -> psutil.Process | None:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(_start_time(process) - self.born) < 0.005 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def kill(self) -> None:
        """Kill the process and its descendants, if it still runs."""
        if not (process := self.find()):
            return
        family = [process]
        with contextlib.suppress(psutil.NoSuchProcess):
            process.suspend()  # Otherwise it could start another child meanwhile.
            family += process.children(recursive=True)
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        self.wait(10)

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.find() and time.monotonic() < deadline:
            time.sleep(0.02)


@dataclass
class Status:
    supervisor: Process
    url: str = ""
    token: str = field(default="", repr=False)
    database_url: str = field(default="", repr=False)
    redis_url: str = field(default="", repr=False)
    processes: list[Process] = field(default_factory=list)
    serving: bool = False  # The stack has finished starting, and has not begun to stop.
    on_demand: bool = False  # The stack stops when the last command that uses it ends.
    started_here: bool = False  # `temporary` started the stack for this command.

    def waiting_for(self) -> list[str]:
        """Name the processes that are not ready at this moment."""
        return [process.name for process in self.processes if not (process.ready and process.find())]

    def write(self, home: Home) -> None:
        write_private(home.status_file, json.dumps(asdict(self)))

    @classmethod
    def read(cls, home: Home) -> Self | None:
        """Read the status file. It may have been left by a killed supervisor."""
        try:
            fields = json.loads(home.status_file.read_bytes())
            fields["supervisor"] = Process(**fields["supervisor"])
            fields["processes"] = [Process(**process) for process in fields["processes"]]
            return cls(**fields)
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None


def supervised(home: Home) -> Status | None:
    """Return the status of a stack that is starting, serving or stopping."""
    status = Status.read(home)
    return status if status and status.supervisor.find() else None


def running(home: Home | None = None) -> Status | None:
    """Return the status of the stack that serves SUPERAGENT_HOME, if there is one."""
    status = supervised(home or Home())
    return status if status and status.serving else None


def _start_time(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()

"""What a supervisor tells others about its stack, through a file in the home."""

import contextlib
import json
import time
from dataclasses import asdict, dataclass, field
from typing import Self

import psutil

from superagent.stack.home import Home, write_private

# What `migrate` prints for the supervisor.
MADE_ADMIN = "Made the first admin, named admin."


@dataclass(frozen=True)
class Process:
    name: str
    pid: int
    # Seconds after boot, which setting the clock leaves alone. It tells this process from a later one with its pid.
    born: float
    ready: bool = False

    @classmethod
    def of(cls, name: str, pid: int) -> Self:
        return cls(name, pid, _born(psutil.Process(pid)))

    def find(self) -> psutil.Process | None:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(_born(process) - self.born) < 0.005 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def kill(self) -> None:
        """End it and all that it started, if it still runs."""
        if not (process := self.find()):
            return
        family = [process]
        with contextlib.suppress(psutil.NoSuchProcess):
            process.suspend()  # or it could start another child meanwhile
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
    serving: bool = False  # it has finished starting, and has not begun to stop
    on_demand: bool = False  # it stops when the last `run` that uses it ends
    started_here: bool = False  # set by `temporary` for its caller

    def waiting_for(self) -> list[str]:
        """Name the processes that are not ready at this moment."""
        return [process.name for process in self.processes if not (process.ready and process.find())]

    def write(self, home: Home) -> None:
        write_private(home.status_file, json.dumps(asdict(self)))

    @classmethod
    def read(cls, home: Home) -> Self | None:
        """Read the last status, which a killed supervisor leaves behind."""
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


def _born(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()

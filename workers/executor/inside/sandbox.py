"""The Linux-only calls that are made from within a sandbox. Where there is no /proc, they find nothing."""

import os
import resource
from contextlib import suppress
from pathlib import Path

# Only a sandbox's runner is the first process, and only there is every other process the Task's own.
ENCLOSED = os.getpid() == 1

_PAGE = resource.getpagesize()


def _others() -> list[Path]:
    return [path for path in Path("/proc").glob("[0-9]*") if int(path.name) != os.getpid()]


def cap_processes(most: int) -> None:
    """A backstop for the moments between two looks at `excess`. It counts threads, and does not bind root."""
    if ENCLOSED:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NPROC, (most * 8, most * 8))


def excess(memory_mb: int, processes: int) -> str:
    """Say which limit the sandbox is past, if any. RLIMIT_AS would be stricter, but breaks the JVM and Node."""
    others = _others()
    if len(others) > processes:
        return f"the sandbox passed its limit of {processes} processes"
    private_pages = 0
    for process in others:
        with suppress(OSError, ValueError):
            _, resident, shared, *_ = map(int, (process / "statm").read_bytes().split())
            private_pages += resident - shared
    return (
        f"the sandbox passed its limit of {memory_mb} MB of memory" if private_pages * _PAGE > memory_mb << 20 else ""
    )


def offspring(leaders: set[int], mark: bytes) -> set[int]:
    """Find all that some commands started: their sessions, those whose mark begins so, and their descendants."""
    found, parents = set(leaders), {}
    for process in _others():
        with suppress(OSError, ValueError):
            _, parent, _, session, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
            parents[int(process.name)] = int(parent)
            if int(session) in leaders or b"\0" + mark in b"\0" + (process / "environ").read_bytes():
                found.add(int(process.name))
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found & parents.keys()


def signal_everything(number: int) -> None:
    if ENCLOSED:
        with suppress(ProcessLookupError):
            os.kill(-1, number)


def descendants() -> set[int]:
    """All that this process started, where it is the parent of their orphans."""
    parents = {}
    for process in _others():
        with suppress(OSError, ValueError):
            parents[int(process.name)] = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
    found = {os.getpid()}
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found - {os.getpid()}

"""Finding and limiting a sandbox's processes through Linux's /proc. Without /proc, nothing is found."""

import os
import resource
from contextlib import suppress
from pathlib import Path

# True only in a bubblewrap sandbox, where the runner is PID 1 and every other process belongs to the Task.
IS_INIT = os.getpid() == 1

_PAGE = resource.getpagesize()


def _others() -> list[Path]:
    return [path for path in Path("/proc").glob("[0-9]*") if int(path.name) != os.getpid()]


def cap_processes(most: int) -> None:
    """Set a hard limit as a backstop for `exceeded_limit`. It counts threads, and does not apply to root."""
    if IS_INIT:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NPROC, (most * 8, most * 8))


def exceeded_limit(memory_mb: int, processes: int) -> str:
    """Describe the limit that the sandbox exceeds, if any. RLIMIT_AS would be stricter, but breaks the JVM and Node."""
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


def started_by(leaders: set[int], mark: bytes) -> set[int]:
    """Find the processes of some commands: by session, by `mark` in their environment, and as descendants."""
    found, parents = set(leaders), {}
    for process in _others():
        with suppress(OSError, ValueError):
            _, parent, _, session, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
            parents[int(process.name)] = int(parent)
            if int(session) in leaders or b"\0" + mark in b"\0" + (process / "environ").read_bytes():
                found.add(int(process.name))
    return _with_descendants(found, parents) & parents.keys()


def name_of(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
    return ""


def reads_a_pipe(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/fd/0").is_fifo()
    return False


def signal_everything(number: int) -> None:
    if IS_INIT:
        with suppress(ProcessLookupError):
            os.kill(-1, number)


def descendants() -> set[int]:
    """Find all descendants of this process. This includes orphans if it is a subreaper."""
    parents = {}
    for process in _others():
        with suppress(OSError, ValueError):
            parents[int(process.name)] = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
    return _with_descendants({os.getpid()}, parents) - {os.getpid()}


def _with_descendants(found: set[int], parents: dict[int, int]) -> set[int]:
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found = found | more
    return found

"""This process's MCP sessions. Each Task has its own for each server, so a browser keeps its page and is private.

A session outlives the lease, as a Task that waits for an approval usually comes back to the same process.
"""

import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tasks.models import Step, Task, ToolServer
from workers.worker import Worker

if TYPE_CHECKING:
    from workers.tools.mcp.connection import Connection

# Above this many sessions, the one that has been idle longest is closed.
MOST = 32


@dataclass
class _Entry:
    connection: "Connection"
    # The lease that used it last.
    fence: int


_sessions: dict[tuple[str, int], _Entry] = {}
_lock = threading.Lock()


def get_or_open(worker: Worker, server: ToolServer) -> tuple["Connection", bool]:
    """Return the Task's session, and whether it replaces one whose state is lost."""
    from workers.tools.mcp.connection import Connection

    key, fence = (worker.task.id, server.id), worker.lease.fence
    if (entry := _usable(key, server)) and entry.fence == fence:
        return entry.connection, False
    results = Step.objects.filter(task_id=worker.task.id, kind=Step.Kind.RESULT, data__data__server=server.name)
    last = results.order_by("-number").values_list("data__data__session", flat=True).first()
    with _lock:
        entry = _usable(key, server)
        # Reuse the session, unless another process has served the Task meanwhile.
        if entry and (entry.fence == fence or entry.connection.id == last):
            entry.fence = fence
            return entry.connection, False
        _close(key)
        _evict_idle()
        _sessions[key] = _Entry(Connection(server), fence)
        return _sessions[key].connection, last is not None


def drop(task_id: str, connection: "Connection") -> None:
    with _lock:
        key = task_id, connection.server.id
        if key in _sessions and _sessions[key].connection is connection:
            _close(key)


def close_if_ended(task_id: str) -> None:
    keys = [key for key in list(_sessions) if key[0] == task_id]
    if keys and not Task.objects.filter(id=task_id).unfinished().exists():
        with _lock:
            for key in keys:
                _close(key)


def _usable(key: tuple[str, int], server: ToolServer) -> _Entry | None:
    entry = _sessions.get(key)
    if entry and entry.connection.is_open and entry.connection.server.updated_at == server.updated_at:
        return entry
    return None


def _close(key: tuple[str, int]) -> None:
    if entry := _sessions.pop(key, None):
        entry.connection.close()


def _evict_idle() -> None:
    now = time.monotonic()
    idle = [key for key, entry in _sessions.items() if entry.connection.busy_until < now]
    idle.sort(key=lambda key: (_sessions[key].connection.is_open, _sessions[key].connection.used_at))
    for key in idle[: max(0, len(_sessions) + 1 - MOST)]:
        _close(key)

"""This process's sessions: one for each Task and server, so that a browser keeps its page and shares it with nobody.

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

# Beyond this, the one that has been idle longest is closed.
MOST = 32


@dataclass
class _Kept:
    connection: "Connection"
    # The lease that used it last.
    fence: int


_kept: dict[tuple[str, int], _Kept] = {}
_lock = threading.Lock()


def of(worker: Worker, server: ToolServer) -> tuple["Connection", bool]:
    """The Task's session, and whether it takes the place of one whose state is lost."""
    from workers.tools.mcp.connection import Connection

    key, fence = (worker.task.id, server.id), worker.lease.fence
    if (kept := _usable(key, server)) and kept.fence == fence:
        return kept.connection, False
    results = Step.objects.filter(task_id=worker.task.id, kind=Step.Kind.RESULT, data__data__server=server.name)
    last = results.order_by("-number").values_list("data__data__session", flat=True).first()
    with _lock:
        kept = _usable(key, server)
        # Unless another process has served the Task meanwhile.
        if kept and (kept.fence == fence or kept.connection.id == last):
            kept.fence = fence
            return kept.connection, False
        _close(key)
        _make_room()
        _kept[key] = _Kept(Connection(server), fence)
        return _kept[key].connection, last is not None


def drop(task_id: str, connection: "Connection") -> None:
    with _lock:
        key = task_id, connection.server.id
        if key in _kept and _kept[key].connection is connection:
            _close(key)


def close_if_ended(task_id: str) -> None:
    keys = [key for key in list(_kept) if key[0] == task_id]
    if keys and not Task.objects.filter(id=task_id).unfinished().exists():
        with _lock:
            for key in keys:
                _close(key)


def _usable(key: tuple[str, int], server: ToolServer) -> _Kept | None:
    kept = _kept.get(key)
    return kept if kept and kept.connection.is_open and kept.connection.server.updated_at == server.updated_at else None


def _close(key: tuple[str, int]) -> None:
    if kept := _kept.pop(key, None):
        kept.connection.close()


def _make_room() -> None:
    now = time.monotonic()
    idle = [key for key, kept in _kept.items() if kept.connection.busy_until < now]
    idle.sort(key=lambda key: (_kept[key].connection.is_open, _kept[key].connection.used_at))
    for key in idle[: max(0, len(_kept) + 1 - MOST)]:
        _close(key)

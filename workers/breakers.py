"""Circuit breakers: what has failed several times in a row is left alone for a while. Each process has its own."""

import threading
import time
from dataclasses import dataclass

from tasks.actions import audit
from tasks.actors import WORKER

FAILURES = 5
REST_SECONDS = 10


@dataclass
class _Trouble:
    error: Exception
    failures: int = 0
    rests_until: float = 0


_troubles: dict[str, _Trouble] = {}
_lock = threading.Lock()


def refusal(name: str) -> Exception | None:
    """The last error, if its breaker is open. After each rest, one caller is let through to try."""
    with _lock:
        trouble = _troubles.get(name)
        if trouble is None or trouble.failures < FAILURES:
            return None
        if time.monotonic() < trouble.rests_until:
            return trouble.error
        trouble.rests_until = time.monotonic() + REST_SECONDS
        return None


def failed(name: str, error: Exception) -> None:
    with _lock:
        trouble = _troubles.setdefault(name, _Trouble(error))
        trouble.error, trouble.rests_until = error, time.monotonic() + REST_SECONDS
        trouble.failures += 1
        opens = trouble.failures == FAILURES
    if opens:
        audit.record("breaker.opened", actor=WORKER, name=name, error=str(error))


def worked(name: str) -> None:
    with _lock:
        trouble = _troubles.pop(name, None)
    if trouble and trouble.failures >= FAILURES:
        audit.record("breaker.closed", actor=WORKER, name=name)

"""Circuit breakers: stop calling a model or tool for a while after several failures in a row. They are per process."""

import threading
import time
from dataclasses import dataclass

from tasks.actions import audit
from tasks.actors import WORKER

FAILURES = 5
OPEN_SECONDS = 10


@dataclass
class _Breaker:
    error: Exception
    failures: int = 0
    open_until: float = 0


_breakers: dict[str, _Breaker] = {}
_lock = threading.Lock()


def error_if_open(name: str) -> Exception | None:
    """Return the last error if the breaker is open. Every OPEN_SECONDS, one caller is let through to try."""
    with _lock:
        breaker = _breakers.get(name)
        if breaker is None or breaker.failures < FAILURES:
            return None
        if time.monotonic() < breaker.open_until:
            return breaker.error
        breaker.open_until = time.monotonic() + OPEN_SECONDS
        return None


def record_failure(name: str, error: Exception) -> None:
    with _lock:
        breaker = _breakers.setdefault(name, _Breaker(error))
        breaker.error, breaker.open_until = error, time.monotonic() + OPEN_SECONDS
        breaker.failures += 1
        opens = breaker.failures == FAILURES
    if opens:
        audit.record("breaker.opened", actor=WORKER, name=name, error=str(error))


def record_success(name: str) -> None:
    with _lock:
        breaker = _breakers.pop(name, None)
    if breaker and breaker.failures >= FAILURES:
        audit.record("breaker.closed", actor=WORKER, name=name)

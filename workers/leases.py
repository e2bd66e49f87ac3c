"""The leases that this process holds, and the one thread that renews them all."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from django.db import Error, InterfaceError, OperationalError, connection

from tasks.actions.execution import leases
from tasks.actions.execution.leases import Lease
from tasks.errors import LeaseLost
from tasks.models import Task
from tasks.policy import Policy, current

RENEWAL_SECONDS = 1
HAND_BACK_SECONDS = 2

logger = logging.getLogger(__name__)

_holds: dict[Lease, "ActiveLease"] = {}
_outlived: deque[Task] = deque()
_stopping = threading.Event()
_renewing = threading.Lock()
# Held while a Task that may be killing its Workers runs here. With one such Task at a time, the guilty one
# uses up its own tries, and none of those of the Tasks that died beside it.
_suspect = threading.Lock()


class ActiveLease:
    """A lease as its Worker sees it."""

    def __init__(self, task: Task, policy: Policy, *, suspect: bool) -> None:
        self.task, self.policy = task, policy
        self.lease = Lease(task.id, task.fence)
        self.lost = False
        self._suspect = suspect

    def check(self) -> None:
        if self.lost:
            raise LeaseLost(self.lease)

    def before_waiting(self) -> None:
        """Call this before anything slow: hundreds of threads share a few connections."""
        self.check()
        connection.close()

    def acquit(self) -> None:
        if self._suspect:
            self._suspect = False
            _suspect.release()


@contextmanager
def claim(capability: str) -> Iterator[ActiveLease | None]:
    """Hold the best due Task, if there is one. A lease that is lost, or still held at the end, just ends."""
    policy = current()
    may_suspect, task = _suspect.acquire(blocking=False), None
    try:
        task = None if stopping() else leases.claim(capability, policy, suspects=may_suspect)
    finally:
        suspect = task is not None and task.tries > leases.SUSPECT_TRIES
        if may_suspect and not suspect:
            _suspect.release()
    if task is None:
        yield None
        return
    hold = ActiveLease(task, policy, suspect=suspect)
    _holds[hold.lease] = hold
    _start_renewing()
    try:
        yield hold
    except LeaseLost:
        _outlived.append(task)
    except (OperationalError, InterfaceError) as error:
        # With a code of another class, the server is up and refused something of this Task's.
        if (getattr(error.__cause__, "sqlstate", None) or "08")[:2] in ("08", "57"):
            _outlived.append(task)
        raise
    finally:
        hold.lost = True
        hold.acquit()
        del _holds[hold.lease]


def stopping() -> bool:
    return _stopping.is_set()


def hand_back_all() -> None:
    """Take no more Tasks. Those that reach a step boundary hand themselves back, and soon after, so do the rest."""
    _stopping.set()
    deadline = time.monotonic() + HAND_BACK_SECONDS
    while _holds and time.monotonic() < deadline:
        time.sleep(0.05)
    with suppress(Error):
        for lease in list(_holds):
            with suppress(LeaseLost):
                leases.release(lease)


def _start_renewing() -> None:
    if _renewing.acquire(blocking=False):
        threading.Thread(target=_renew, name="leases", daemon=True).start()


def _renew() -> None:
    """On a connection of its own: under load, the wait for a pooled one can outlast a lease."""
    while True:
        try:
            with psycopg.connect(**connection.get_connection_params(), autocommit=True) as own:
                while True:
                    if holds := dict(_holds):
                        for lease in holds.keys() - leases.renew(own, holds):
                            holds[lease].lost = True
                    while _outlived:
                        leases.forgive(own, _outlived[0].id, _outlived[0].last_step)
                        _outlived.popleft()
                    time.sleep(RENEWAL_SECONDS)
        except psycopg.Error as error:
            logger.warning("Cannot renew leases, and will keep trying: %s", error)
            time.sleep(RENEWAL_SECONDS / 4)

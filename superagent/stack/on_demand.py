"""A stack that lasts as long as some command needs it.

Each such command holds a shared lock on the home's `users_lock`. The supervisor waits to get that lock for itself,
and does when the last of them ends in any way. It keeps the lock while it stops, so a newcomer waits and starts afresh.
"""

import contextlib
import fcntl
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from superagent.stack.errors import StackError
from superagent.stack.home import Home, cache_folder
from superagent.stack.locks import locked, try_lock
from superagent.stack.status import Status, running, supervised


@contextlib.contextmanager
def temporary(*, sandbox: bool) -> Iterator[Status]:
    """Use the running stack, or else start one on a free port for the duration."""
    home = Home()
    home.create()
    with locked(home.users_lock, shared=True) as lock, contextlib.ExitStack() as cleanup:
        cleanup.callback(_leave, home, lock)
        ours: subprocess.Popen[str] | None = None
        if (other := supervised(home)) and not other.serving:
            print(f"Waiting for the stack that another command runs (pid {other.supervisor.pid}).", file=sys.stderr)
        while not (status := running(home)):
            if ours and ours.poll() is not None:
                complaint = ours.communicate()[0].strip()
                if ours.returncode:
                    raise StackError(complaint or f"The stack ended as it started: see the logs in {home.logs}.")
                ours = None  # another command's supervisor got there first
            if not ours and not supervised(home):
                ours = _start(sandbox)
                cleanup.callback(_forget, ours)
            time.sleep(0.05)
        yield replace(status, started_here=ours is not None and ours.pid == status.supervisor.pid)


def _start(sandbox: bool) -> subprocess.Popen[str]:
    from superagent.stack.sandbox import find

    if sandbox and (trouble := find(cache_folder())[1]):
        raise StackError(trouble)
    # In a session of its own, so that after Ctrl-C the caller still has a stack on which to cancel its Task.
    return subprocess.Popen(
        [sys.executable, "-E", "-P", "-m", "superagent.stack"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def _forget(supervisor: subprocess.Popen[str]) -> None:
    if supervisor.stdout:
        supervisor.stdout.close()
    supervisor.poll()


def _leave(home: Home, lock: IO[str]) -> None:
    """If we were the last, return only when the stack is gone."""
    status = supervised(home)
    if not (status and status.on_demand):
        return
    if not try_lock(lock):
        fcntl.flock(lock, fcntl.LOCK_SH)  # granted at once if another command is why; else the supervisor is stopping
    elif process := status.supervisor.find():
        process.terminate()
        status.supervisor.wait(30)

"""A temporary stack, which runs as long as some command uses it.

Each such command takes a shared lock on the home's `users_lock`. The supervisor waits for the exclusive lock, and gets
it when the last command ends or is killed. It keeps the lock while it stops, so a new command waits and then starts a
new stack.
"""

import contextlib
import fcntl
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from superagent.stack import programs
from superagent.stack.errors import StackError
from superagent.stack.home import Home, cache_folder
from superagent.stack.locks import locked, try_lock
from superagent.stack.status import Status, running, supervised


@contextlib.contextmanager
def temporary(*, require_sandbox: bool, with_model: bool = True) -> Iterator[Status]:
    """Use the running stack, or else start one on a free port until the block ends.

    Without `with_model`, a new stack does not download and serve the local model when no other is configured.
    """
    home = Home()
    home.create()
    with locked(home.users_lock, shared=True) as lock, contextlib.ExitStack() as cleanup:
        cleanup.callback(_leave, home, lock)
        ours: subprocess.Popen[str] | None = None
        if (other := supervised(home)) and not other.serving:
            print(f"Waiting for the stack that another command runs (pid {other.supervisor.pid}).", file=sys.stderr)
        while not (status := running(home)):
            if ours and ours.poll() is not None:
                message = ours.communicate()[0].strip()
                if ours.returncode:
                    raise StackError(message or f"The stack ended as it started: see the logs in {home.logs}.")
                ours = None  # Another command's supervisor started first.
            if not ours and not supervised(home):
                ours = _start(require_sandbox, with_model)
                cleanup.callback(_close_pipe, ours)
            time.sleep(0.05)
        yield replace(status, started_here=ours is not None and ours.pid == status.supervisor.pid)


def _start(require_sandbox: bool, with_model: bool) -> subprocess.Popen[str]:
    if require_sandbox and (problem := programs.check_sandbox(cache_folder())[1]):
        raise StackError(problem)
    # A new session keeps Ctrl-C from the stack, so that the caller can still cancel its Task.
    return subprocess.Popen(
        [sys.executable, "-E", "-P", "-m", "superagent.stack", *([] if with_model else ["--no-model"])],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def _close_pipe(supervisor: subprocess.Popen[str]) -> None:
    if supervisor.stdout:
        supervisor.stdout.close()
    supervisor.poll()


def _leave(home: Home, lock: IO[str]) -> None:
    """If this was the last command to use a temporary stack, wait until the stack has stopped."""
    status = supervised(home)
    if not (status and status.on_demand):
        return
    if not try_lock(lock):
        fcntl.flock(lock, fcntl.LOCK_SH)  # Granted at once if other commands run; else when the supervisor has stopped.
    elif process := status.supervisor.find():
        process.terminate()
        status.supervisor.wait(30)

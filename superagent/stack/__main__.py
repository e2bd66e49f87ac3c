"""The supervisor process of a temporary stack. Progress goes to stderr, and a fatal error to stdout."""

import fcntl
import os
import signal
import sys
import threading

from superagent.stack import local
from superagent.stack.errors import AlreadyRunning, StackError
from superagent.stack.home import Home
from superagent.stack.status import Status
from superagent.stack.supervisor import say


def main() -> None:
    home = Home()

    def stop_when_unused() -> None:
        # This descriptor is never closed, so the lock lasts until the process ends.
        fcntl.flock(os.open(home.users_lock, os.O_RDONLY), fcntl.LOCK_EX)
        os.kill(os.getpid(), signal.SIGTERM)

    def redirect_output(_: Status) -> None:
        # This process may outlive the command that started it, and must not keep that command's output pipes open.
        with (home.logs / "supervisor.log").open("ab") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())

    threading.Thread(target=stop_when_unused, daemon=True).start()
    say("Starting a stack for this run. `superagent up` keeps one running.")
    try:
        local.serve(home, None, on_demand=True, on_ready=redirect_output, with_model="--no-model" not in sys.argv)
    except AlreadyRunning:
        pass
    except (StackError, OSError) as error:
        print(error)
        sys.exit(1)


if __name__ == "__main__":
    main()

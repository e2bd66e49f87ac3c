"""The supervisor that `temporary` starts. Progress goes to stderr, and the reason for a failure to stdout."""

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
        # A bare descriptor is never closed, so the lock lasts until this process has ended.
        fcntl.flock(os.open(home.users_lock, os.O_RDONLY), fcntl.LOCK_EX)
        os.kill(os.getpid(), signal.SIGTERM)

    def let_go_of_the_terminal(_: Status) -> None:
        # We may outlive the command that started us, and whoever reads its output would wait for us.
        with (home.logs / "supervisor.log").open("ab") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())

    threading.Thread(target=stop_when_unused, daemon=True).start()
    say("Starting a stack for this run. `superagent up` keeps one running.")
    try:
        local.serve(home, None, on_demand=True, on_ready=let_go_of_the_terminal)
    except AlreadyRunning:
        pass
    except (StackError, OSError) as error:
        print(error)
        sys.exit(1)


if __name__ == "__main__":
    main()

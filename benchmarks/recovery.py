"""How soon a Task goes on after its Worker is killed, and how soon a cancel ends its processes.

.venv/bin/python -m benchmarks.recovery
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.processes import sleeper
from tests.scripted_model import call, in_turn, silence
from tests.stack import Stack, until

RUNS = 7


def after_a_kill(stack: Stack) -> float:
    task = stack.task(in_turn(silence()))
    until("the first call", lambda: stack.calls(task))
    stack.status()
    killed = time.monotonic()
    stack.kill("worker")
    return stack.calls(stack.reaches(task, "succeeded"))[1].arrived - killed


def after_a_cancel(stack: Stack) -> float:
    command, copies = sleeper()
    task = stack.task(in_turn(call("shell", command=command), call("wait")))
    until("the command", copies)
    cancelled = time.monotonic()
    stack.api.post(f"tasks/{task['id']}/cancel/")
    until("it to end", lambda: not copies())
    return time.monotonic() - cancelled


def main() -> None:
    measures: dict[str, Callable[[Stack], float]] = {
        "kill -9 of every Worker process, to the next model call": after_a_kill,
        "cancel, to the end of the Task's processes": after_a_cancel,
    }
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder)) as stack:
        for name, measure in measures.items():
            seconds = [measure(stack) for _ in range(RUNS)]
            print(f"{name}: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")


if __name__ == "__main__":
    main()

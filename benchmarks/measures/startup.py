"""How soon a stack that has run before is ready, and how soon `--help` answers."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.results import PRODUCT, Results, Run, Target
from benchmarks.sides import Options
from tests.stack import Stack

UP, HELP = "`superagent up` to ready, s", "`superagent --help`, s"
PLOTTED: list[str] = []


def measure(options: Options) -> Iterator[Run]:
    def ask_for_help() -> None:
        subprocess.run([Path(sys.executable).with_name("superagent"), "--help"], capture_output=True, check=True)

    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder)) as stack:
        for _ in range(options.runs):
            stack.stop()
            helped = statistics.median(seconds(ask_for_help) for _ in range(3))
            yield PRODUCT, {UP: seconds(stack.start), HELP: helped}


def seconds(act: Callable[[], object]) -> float:
    started = time.monotonic()
    act()
    return time.monotonic() - started


def targets(results: Results) -> list[Target]:
    return [
        Target("`superagent up`, warm, to ready", results.of(UP), "under", 10, " s"),
        Target("`superagent --help`", results.of(HELP), "under", 0.3, " s"),
    ]

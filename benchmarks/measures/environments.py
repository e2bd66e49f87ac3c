"""A second Task of a Project whose `setup` is slow, beside the same commands in a bare shell."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.results import PRODUCT, SHELL, Results, Run, Target
from benchmarks.sides import Options, Product, product
from tests.scripted_model import call, in_turn
from tests.stack import git, make_repo
from workers.executor import variables

FIRST, FIX, SETUPS = "to the first command's result, s", "a one-line fix and its checks, s", "runs of `setup`"
PLOTTED: list[str] = []

COMMAND = "cat node_modules/stamp"
CHECK = "python3 -c 'sum(range({0}))' && grep -q VALUE src/module1/file1.py && test -e node_modules/p9/9"
SETUP = (
    "sleep {seconds}; cat requirements.txt; mkdir node_modules; cd node_modules; date +made-%s%N > stamp; "
    "for n in $(seq {packages}); do mkdir p$n; head -c 400k /dev/urandom | split -b 4k -a 2 -d - p$n/; "
    "touch p$n/9; done"
)


def measure(options: Options) -> Iterator[Run]:
    setup = SETUP.format(seconds=2, packages=10) if options.quick else SETUP.format(seconds=60, packages=300)
    check = CHECK.format(10**7 if options.quick else 10**9)
    with tempfile.TemporaryDirectory() as folder, product() as side:
        files = {f"src/module{n % 80}/file{n}.py": f"VALUE = {n}\n" + "# Text.\n" * 500 for n in range(2000)}
        repo = make_repo(Path(folder, "repo"), {**files, "requirements.txt": "a\n", ".gitignore": "node_modules\n"})
        side.stack.apply(projects=[{"name": "slow", "repo": str(repo), "setup": setup, "checks": [check]}])
        git(Path(folder), "clone", "--quiet", str(repo), "bare")
        _shell(setup, Path(folder, "bare"))
        *_, stamp = fix(side)
        for _ in range(options.runs):
            first, whole, seen = fix(side)
            yield PRODUCT, {FIRST: first, FIX: whole, SETUPS: seen != stamp}
            yield SHELL, {FIRST: _shell(COMMAND, Path(folder, "bare")), FIX: _shell(check, Path(folder, "bare"))}


def fix(side: Product) -> tuple[float, float, str]:
    """Return the seconds to the first result and to the verified branch, and which run of `setup` the Task saw."""
    edit = call("edit_file", path="src/module1/file1.py", old="= 1", new=f"= {time.time_ns()}")
    started = time.monotonic()
    task = side.stack.task(in_turn(call("shell", command=COMMAND), edit), project="slow")
    ended = side.stack.reaches(task, "succeeded", 600)
    seconds, answered = time.monotonic() - started, side.stack.calls(task)[1]
    assert ended["verified"] and ended["branch"], ended
    return answered.arrived - started, seconds, answered.results.partition("made-")[2].split()[0]


def _shell(command: str, folder: Path) -> float:
    started = time.monotonic()
    env = {"PATH": os.pathsep.join(variables.system_path())}  # The same programs as in the sandbox.
    subprocess.run(["bash", "-c", command], cwd=folder, env=env, check=True, capture_output=True)
    return time.monotonic() - started


def targets(results: Results) -> list[Target]:
    beyond = [ours - 1.2 * bare for ours, bare in zip(results.of(FIX), results.of(FIX, SHELL), strict=True)]
    return [
        Target("request to the first command's result", results.of(FIRST), "under", 3, " s"),
        Target("runs of `setup`", results.of(SETUPS), "at most", 0),
        Target("request to verified branch, beyond 1.2 runs of the checks", beyond, "at most", 5, " s"),
    ]

"""A repository with 1 GB of history and 50,000 files: memory for its first Task, and the time of a checkpoint."""

import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import django
import psutil

from benchmarks.results import PRODUCT, SHELL, Results, Run, Target
from benchmarks.sides import Options, Product, product
from superagent.stack import programs
from superagent.stack.home import cache_folder
from tests.scripted_model import call, in_turn
from tests.stack import git

WORKER, EXECUTOR = "Workers' growth, MiB", "executor's growth, MiB"
FIRST, SECOND = "first Task, to its first result, s", "second Task, to its first result, s"
CHECKPOINT = "a checkpoint or `git status` after one edit, ms"
PLOTTED: list[str] = []

EDIT = "date +%N >> package1/module1/file1.py"


def measure(options: Options) -> Iterator[Run]:
    with tempfile.TemporaryDirectory() as folder:
        repo = make(Path(folder, "repo"), *((500, 10) if options.quick else (50_000, 1000)))
        for _ in range(options.runs):
            with product() as side:
                figures = first_tasks(side, repo)
            ours, status = checkpoints(repo)
            yield PRODUCT, figures | {CHECKPOINT: ours}
            yield SHELL, {CHECKPOINT: status}


def make(repo: Path, files: int, megabytes: int) -> Path:
    """Make a repository whose every commit replaces a megabyte that cannot be compressed."""
    git(repo.parent, "init", "--initial-branch=main", repo.name)
    with subprocess.Popen(
        ["git", "-c", "core.compression=1", "fast-import", "--quiet"], cwd=repo, stdin=-1
    ) as importer:
        assert importer.stdin
        for number in range(megabytes):
            changed = {"asset.bin": os.urandom(10**6)}
            for n in range(number, files, megabytes):
                changed[f"package{n % 50}/module{n % 2500}/file{n}.py"] = b"VALUE = %d\n" % n * 50
            importer.stdin.write(b"commit refs/heads/main\ncommitter A <a@example.org> %d +0000\ndata 0\n" % number)
            for path, data in changed.items():
                importer.stdin.write(b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data))
    git(repo, "reset", "--quiet", "--hard")
    return repo


def first_tasks(side: Product, repo: Path) -> dict[str, float]:
    def task(**fields: object) -> float:
        started = time.monotonic()
        task = side.stack.task(in_turn(call("shell", command=f"mkdir -p package1/module1; {EDIT}")), **fields)
        side.stack.reaches(task, "succeeded", 1200)
        return float(side.stack.calls(task)[1].arrived - started)

    task()  # Processes grow at their first Task of any kind.
    families = {WORKER: side.workers(), EXECUTOR: [side.processes["executor"]]}
    before = {label: _mebibytes(family) for label, family in families.items()}
    growth, done = dict.fromkeys(families, 0.0), threading.Event()

    def sample() -> None:
        while not done.wait(0.1):
            for label, family in families.items():
                growth[label] = max(growth[label], _mebibytes(family) - before[label])

    threading.Thread(target=sample, daemon=True).start()
    try:
        first = task(repo=str(repo))
    finally:
        done.set()
    return growth | {FIRST: first, SECOND: task(repo=str(repo))}


def _mebibytes(parents: list[psutil.Process]) -> float:
    """Resident memory, with that of git and the sandboxes."""
    total = 0
    for process in (each for parent in parents for each in (parent, *parent.children(recursive=True))):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20


def checkpoints(repo: Path) -> tuple[float, float]:
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.workers.executor.conftest import Driver

    with tempfile.TemporaryDirectory() as folder:
        driver = Driver(Path(folder), str(programs.bubblewrap(cache_folder()))).open(repo)
        trees, ours, theirs = [driver.base_tree], [], []
        for _ in range(15):
            driver.output(EDIT)
            ours.append(_milliseconds(lambda: trees.append(driver.snapshot(trees[-1])[0])))
            subprocess.run(EDIT, shell=True, cwd=repo, check=True)
            theirs.append(_milliseconds(partial(git, repo, "status", "--short")))
        driver.executor.stop(driver.task)
    assert len(set(trees)) == len(trees)
    return statistics.median(ours), statistics.median(theirs)


def _milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def targets(results: Results) -> list[Target]:
    return [
        Target("the Workers grow by", results.of(WORKER), "under", 100, " MiB"),
        Target("the executor grows by", results.of(EXECUTOR), "under", 100, " MiB"),
        Target("a checkpoint, against `git status`", results.against(SHELL, CHECKPOINT), "at most", 2, "×"),
    ]

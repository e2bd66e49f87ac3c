"""What a checkpoint costs on a repository of 20,000 files, with 30,000 more that are ignored.

.venv/bin/python -m benchmarks.checkpoints
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import django

RUNS = 15


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from superagent.stack import programs
    from superagent.stack.home import cache_folder
    from tests.stack import make_repo
    from tests.workers.executor.conftest import Driver

    with tempfile.TemporaryDirectory() as folder:
        files = {f"package{n % 40}/module{n % 800}/file{n}.py": f"VALUE = {n}\n" * 50 for n in range(20_000)}
        repo = make_repo(Path(folder, "repo"), {**files, ".gitignore": "build/\n"})
        started = time.perf_counter()
        driver = Driver(Path(folder, "executor"), str(programs.bubblewrap(cache_folder()))).open(repo)
        print(f"opening the workspace: {time.perf_counter() - started:.1f} s")
        driver.output("mkdir build && cd build && seq 30000 | xargs touch")

        tree = driver.base_tree
        for name, change in [
            ("nothing", "true"),
            ("three files", "date +%N | tee -a package1/module1/file{1,801}.py new"),
        ]:
            seconds, sizes = [], []
            for _ in range(RUNS):
                driver.output(change)
                started = time.perf_counter()
                tree, pack = driver.snapshot(tree)
                seconds.append(time.perf_counter() - started)
                sizes.append(len(pack))
            spread = f"{statistics.median(seconds):.3f} s ({min(seconds):.3f} to {max(seconds):.3f})"
            print(f"{name} changed: {spread}, {statistics.median(sizes):,} bytes")
        driver.executor.stop("task")


if __name__ == "__main__":
    main()

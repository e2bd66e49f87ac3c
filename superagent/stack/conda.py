"""Downloads conda-forge packages: `python -m superagent.stack.conda CACHE PREFIX SPEC…`.

It is a process of its own because rattler's threads can crash the interpreter as it shuts down.
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

import rattler
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress


class Reporter(rattler.InstallerReporter):
    def __init__(self, progress: Progress, size: int) -> None:
        self.progress = progress
        self.bar = progress.add_task("", total=size)
        self.received: dict[int, int] = {}

    # What these two return comes back as `download_idx`.
    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.progress.advance(self.bar, progress - self.received.get(download_idx, 0))
        self.received[download_idx] = progress


async def download(cache: Path, prefix: Path, specs: list[str]) -> None:
    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    console.print(f"Looking up {prefix.name} on conda-forge")
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    size = sum(record.size or 0 for record in records)
    console.print(f"Downloading {prefix.name} ({size / 1e6:.0f} MB) into {prefix}")
    with Progress(
        BarColumn(), DownloadColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        reporter = Reporter(progress, size)  # type: ignore[abstract]  # its other methods do nothing, by design
        await rattler.install(records, prefix, cache_dir=cache / "packages", reporter=reporter)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        asyncio.run(download(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:  # rattler's errors share no base class
        print(error, flush=True)
        os._exit(1)
    os._exit(0)

"""Debian's packages, unpacked into the cache with package lists of their own, which needs no root."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from superagent.stack.home import cache_folder
from superagent.stack.locks import locked


def unpacked(name: str, packages: Iterable[str]) -> Path:
    folder = cache_folder() / "programs" / name
    (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock"):
        if not (folder / ".complete").exists():
            apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
            subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "download", *packages], cwd=folder, check=True)
            for package in folder.glob("*.deb"):
                subprocess.run(["dpkg", "-x", package, folder / "root"], check=True)
            (folder / ".complete").touch()
    return folder / "root"

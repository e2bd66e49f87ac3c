"""Empty this host's mirrors of repositories that no Task has used within the retention period."""

import fcntl
import shutil
from pathlib import Path

from django.conf import settings

from tasks.actions.governance import retention
from tasks.models import Task
from workers.git.repositories import Mirror

# Delete these first: without them the rest is an empty repository, which `Mirror.fetch` creates again.
_FIRST = ("info", "refs")


def prune() -> None:
    if (before := retention.cutoff()) is None:
        return

    def is_idle(folder: Path) -> bool:
        # Each fetch writes the lock.
        return (folder / "lock").stat().st_mtime < before.timestamp() and (folder / "HEAD").exists()

    if not (idle := {lock.parent for lock in settings.REPOSITORY_CACHE.glob("*/lock") if is_idle(lock.parent)}):
        return
    used = Task.objects.unfinished().values_list("repo", flat=True).distinct()
    for folder in idle - {Mirror(repo).folder for repo in used}:
        # The lock stays, as a fetch may be waiting for it.
        with (folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if is_idle(folder):
                _empty(folder)


def _empty(folder: Path) -> None:
    for part in sorted(folder.iterdir(), key=lambda part: (part.name not in _FIRST, part.name == "HEAD", part.name)):
        if part.is_dir():
            shutil.rmtree(part)
        elif part.name != "lock":
            part.unlink()

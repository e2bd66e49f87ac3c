"""Tidy this host's mirrors, and empty those of repositories that no Task has used within the retention period."""

import logging
import time
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from tasks.actions.governance import retention
from tasks.models import Task
from workers.git import mirror_folders
from workers.git.commands import GitFailed
from workers.git.mirrors import Mirror

logger = logging.getLogger(__name__)

TIDY_SECONDS = 3600
# How long a Task can be retried from a commit that its repository has dropped.
BASES_KEPT = timedelta(days=30)


def prune() -> None:
    folders = [lock.parent for lock in settings.REPOSITORY_CACHE.glob("*/lock") if (lock.parent / "HEAD").exists()]
    try:
        _empty_idle(folders)
        for folder in folders:
            _tidy(folder)
    except (GitFailed, OSError) as error:
        logger.warning("A mirror could not be tidied: %s", error)


def _empty_idle(folders: list[Path]) -> None:
    if (before := retention.cutoff()) is None:
        return

    def is_idle(folder: Path) -> bool:
        # Each fetch touches the lock.
        return (folder / "lock").stat().st_mtime < before.timestamp()

    if not (idle := set(filter(is_idle, folders))):
        return
    used = Task.objects.unfinished().values_list("repo", flat=True).distinct()
    for folder in idle - {Mirror(repo).folder for repo in used}:
        with mirror_folders.locked(folder):
            if is_idle(folder):
                mirror_folders.empty(folder)


def _tidy(folder: Path) -> None:
    stamp = folder / "tidied"
    if (stamp.exists() and time.time() - stamp.stat().st_mtime < TIDY_SECONDS) or not mirror_folders.is_untidy(folder):
        return
    stamp.touch()
    recent = Q(id__in=Task.objects.unfinished()) | Q(created_at__gt=timezone.now() - BASES_KEPT)
    mirror_folders.tidy(folder, set(Task.objects.filter(recent).values_list("base_commit", flat=True).distinct()))

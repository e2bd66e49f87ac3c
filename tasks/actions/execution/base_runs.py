"""Keep the results of checks on a base for other Tasks, and let only one Task at a time run them."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import cast

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from tasks.actions.execution.task_leases import Lease
from tasks.models import BaseRun, Task
from tasks.steps import CheckStep, parse

# A failure excuses the same failure in a change, and may have been a fluke, so it is trusted for less time.
GREEN_LASTS, RED_LASTS = timedelta(days=1), timedelta(hours=1)


def _taken(task_id: str) -> QuerySet[BaseRun]:
    """Select the runs that are kept, or that another Task is making."""
    running = Task.objects.filter(id=OuterRef("task"), fence=OuterRef("fence"), lease_until__gt=Now())
    return BaseRun.objects.filter(Q(results__isnull=False, expires_at__gt=Now()) | Exists(running.exclude(id=task_id)))


def look_up(task: Task, keys: Collection[str]) -> dict[str, list[CheckStep]]:
    """Return the kept results. An empty list means that another Task is running those checks."""
    return {
        run.key: [
            replace(cast(CheckStep, parse(CheckStep.KIND, data)), reused=run.started_at < task.created_at)
            for data in run.results or ()
        ]
        for run in _taken(task.id).filter(key__in=keys)
    }


@transaction.atomic
def claim(lease: Lease, key: str) -> str | None:
    """Return the id of the attempt that this Task should make or rejoin, or None if it need not run the checks."""
    mine = {"task": lease.task_id, "fence": lease.fence, "expires_at": Now() + GREEN_LASTS, "results": None}
    anew = {**mine, "attempt": secrets.token_hex(8), "started_at": Now()}
    run, is_new = BaseRun.objects.select_for_update().get_or_create(key=key, defaults=anew)
    if is_new:
        return run.attempt
    if _taken(lease.task_id).filter(key=key).exists() or (run.task == lease.task_id and run.fence > lease.fence):
        return None
    row = BaseRun.objects.filter(key=key)
    if not row.filter(task=lease.task_id, results__isnull=True, started_at__gt=Now() - RED_LASTS).update(**mine):
        row.update(**anew)
    return row.get().attempt


def end(key: str, attempt: str, results: Sequence[CheckStep]) -> None:
    """End an attempt. Its results are kept only if each check ran, and ended by itself."""
    row = BaseRun.objects.filter(key=key, attempt=attempt)
    if not results or any(result.stopped for result in results):
        row.delete()
        return
    lasts = GREEN_LASTS if all(result.passed for result in results) else RED_LASTS
    row.update(results=[result.stored() for result in results], task="", expires_at=Now() + lasts)


def forget(keys: Collection[str], *, before: datetime) -> None:
    BaseRun.objects.filter(key__in=keys, results__isnull=False, started_at__lt=before).delete()


def delete_expired() -> None:
    BaseRun.objects.filter(expires_at__lt=Now()).delete()

"""Lease a failed or cancelled Task, so that a Worker can save its last edits or hand its files to a person.

A cancel or a deadline ends a Task with no Worker at hand. Its executor keeps the workspace while the Task is `unsaved`.
The lease is an ordinary one, but the Task's status does not change.
"""

from datetime import timedelta

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from tasks.actions import leases
from tasks.actions.execution.task_leases import MOST_TRIES, Lease, lock_leased
from tasks.actions.governance import platform
from tasks.models import Task
from tasks.models.tasks import TO_SALVAGE
from tasks.postgres.questions import any_rows
from tasks.text.cleaning import clean
from tasks.text.redaction import redact

# If no Worker comes in this time, the executor drops the workspace all the same.
KEPT = Q(unsaved=True, ended_at__gt=Now() - timedelta(hours=1))


def due() -> QuerySet[Task]:
    is_free = Q(lease_until=None) | Q(lease_until__lt=Now())
    return Task.objects.filter(TO_SALVAGE, is_free, Q(unsaved=True) | ~Q(platform.is_paused()))


def _due_in(capability: str) -> QuerySet[Task]:
    return due().filter(role__capability=capability).order_by("ended_at")


_any_due = any_rows(lambda capability: [_due_in(capability)])


def claim(capability: str) -> Task | None:
    return leases.take(_due_in(capability), tries=F("tries") + 1) if any(_any_due(capability=capability)) else None


def is_hopeless(task: Task) -> bool:
    """Say whether this work has failed, or killed its Worker, too often to be tried again."""
    return task.tries >= MOST_TRIES


def try_later(lease: Lease, seconds: float) -> bool:
    """End the lease without counting the try, if the executor still keeps edits to save. Say whether it does."""
    kept = leases.matching(Task, (lease.task_id, lease.fence)).filter(KEPT)
    return leases.release(kept, lease_until=leases.after(seconds), tries=F("tries") - 1)


@transaction.atomic
def done(lease: Lease, handed_over: str = "") -> None:
    """End the lease. `handed_over` tells the person who took the Task over where its files are."""
    task = lock_leased(lease)
    changes: dict[str, object] = {"unsaved": False, "lease_until": None, "tries": 0}
    if handed_over:
        said = redact(clean(handed_over), task.project_id)
        changes |= {"taken_over_by": "", "reason": f"{task.reason.removesuffix(said).rstrip()} {said}"}
    leases.release(leases.held(task), **changes)

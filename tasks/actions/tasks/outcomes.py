"""The ways in which a Worker leaves a Task: waiting, stopped for a person, failed or succeeded.

Each function returns whether the Task has stopped running.
"""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now

from tasks.actions.execution.task_leases import Lease, lock_leased
from tasks.actions.governance.metering import OutOfQuota
from tasks.actions.outbox import notices
from tasks.actions.tasks import inbox, speculation
from tasks.actions.tasks.transitions import transition
from tasks.actors import WORKER
from tasks.models import AuditEntry, Notice, Platform, Step
from tasks.states import Status, WaitingFor
from tasks.text.cleaning import clean


@transaction.atomic
def park(
    lease: Lease, waiting_for: WaitingFor, reason: str, seconds: float | None = None, *, despite_mail: bool = False
) -> bool:
    """Make the Task wait for input, unless a message is already in its inbox."""
    task = lock_leased(lease)
    if waiting_for == WaitingFor.PERSON:
        notices.about(task, Notice.Kind.QUESTION, reason)
    if not despite_mail and inbox.has_mail(task.id):
        return False
    wake_at = None if seconds is None else timedelta(seconds=seconds)
    transition(
        task, Status.WAITING_INPUT, actor=WORKER, reason=reason, waiting_for=waiting_for, wake_at=wake_at, tries=0
    )
    return True


def _waits(task_id: str, reason: str) -> QuerySet[AuditEntry]:
    return AuditEntry.objects.filter(task=task_id, action=f"task.{Status.WAITING_INPUT}", detail__reason=reason)


def times_waited(task_id: str, reason: str) -> int:
    return _waits(task_id, reason).count()


def has_waited(task_id: str, reason: str, at_least: timedelta) -> bool:
    """Say whether the Task first waited for this reason so long ago, and has stored no Step nor been resumed since."""
    later = {"task": task_id, "created_at__gt": OuterRef("created_at")}
    waits = _waits(task_id, reason)
    return waits.filter(
        ~Exists(Step.objects.filter(**later)),
        ~Exists(AuditEntry.objects.filter(**later, action=f"task.{Status.NEEDS_HUMAN}")),
        created_at__lte=Now() - at_least,
    ).exists()


@transaction.atomic
def escalate(lease: Lease, reason: str) -> bool:
    """Stop the Task for a person. A speculative Task that nobody asked for expires instead."""
    task = lock_leased(lease)
    if task.speculative and not task.asked:
        return speculation.expire(lease, reason)
    transition(task, Status.NEEDS_HUMAN, actor=WORKER, reason=reason)
    return True


@transaction.atomic
def out_of_quota(lease: Lease, error: OutOfQuota, stamp: UUID) -> bool:
    """Stop the Task until its Quota renews or is raised, unless the configuration has changed since `stamp`."""
    task = lock_leased(lease)
    # A change that commits later waits for this lock, and then finds the Task parked.
    if Platform.objects.select_for_update(no_key=True).get().stamp != stamp:
        return False
    status, waiting_for = (
        (Status.WAITING_INPUT, WaitingFor.TIME) if error.brief else (Status.NEEDS_HUMAN, WaitingFor.QUOTA)
    )
    transition(task, status, actor=WORKER, reason=str(error), waiting_for=waiting_for, wake_at=error.until, tries=0)
    return True


@transaction.atomic
def fail(lease: Lease, reason: str) -> bool:
    transition(lock_leased(lease), Status.FAILED, actor=WORKER, reason=reason)
    return True


@transaction.atomic
def succeed(lease: Lease, *, result: str, output: Any, verified: bool, reason: str) -> bool:
    """Mark the Task as succeeded, unless a message arrived meanwhile."""
    task = lock_leased(lease)
    if inbox.is_spoken_to(task.id):
        return False
    # These may be the next Task's input, so they are redacted only when they are shown.
    fields = {"result": clean(result), "output": clean(output), "verified": verified}
    transition(task, Status.SUCCEEDED, actor=WORKER, reason=reason, **fields)
    return True

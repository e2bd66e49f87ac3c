"""How a Worker leaves a Task: waiting, stopped for a person, or done."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from tasks.actions.execution.task_leases import Lease, lock_leased
from tasks.actions.governance.metering import OutOfQuota
from tasks.actions.outbox import notices
from tasks.actions.tasks import inbox, speculation
from tasks.actions.tasks.transitions import transition
from tasks.actors import WORKER
from tasks.models import Message, Notice, Platform
from tasks.states import Status, WaitingFor
from tasks.text.cleaning import clean


@transaction.atomic
def park(
    lease: Lease, waiting_for: WaitingFor, reason: str, seconds: float | None = None, *, despite_mail: bool = False
) -> bool:
    """Wait for input, unless the last look at the inbox finds some. Say whether the Task now waits."""
    task = lock_leased(lease)
    if waiting_for == WaitingFor.PERSON:
        notices.about(task, Notice.Kind.QUESTION, reason)
    if not despite_mail and inbox.has_mail(task.id):
        return False
    wake_at = None if seconds is None else Now() + timedelta(seconds=seconds)
    transition(
        task, Status.WAITING_INPUT, actor=WORKER, reason=reason, waiting_for=waiting_for, wake_at=wake_at, tries=0
    )
    return True


@transaction.atomic
def escalate(lease: Lease, reason: str) -> bool:
    """Stop for a person. Like the others here it says whether the Task stopped, which it always does."""
    task = lock_leased(lease)
    if task.speculative and not task.asked:
        return speculation.expire(lease, reason)
    transition(task, Status.NEEDS_HUMAN, actor=WORKER, reason=reason)
    return True


@transaction.atomic
def out_of_quota(lease: Lease, lack: OutOfQuota, stamp: UUID) -> bool:
    """Stop until there is room, unless the Quotas have changed since `stamp`. Say whether the Task stopped."""
    task = lock_leased(lease)
    # A change that commits later waits for this lock, and then finds the Task parked.
    if Platform.objects.select_for_update(no_key=True).get().stamp != stamp:
        return False
    status, waiting_for = (
        (Status.WAITING_INPUT, WaitingFor.TIME) if lack.brief else (Status.NEEDS_HUMAN, WaitingFor.QUOTA)
    )
    transition(task, status, actor=WORKER, reason=str(lack), waiting_for=waiting_for, wake_at=lack.until, tries=0)
    return True


@transaction.atomic
def fail(lease: Lease, reason: str) -> bool:
    transition(lock_leased(lease), Status.FAILED, actor=WORKER, reason=reason)
    return True


def is_spoken_to(task_id: str) -> bool:
    """Whether someone's words, or its children's results, wait. A Task must hear them before it may end well."""
    return Message.objects.filter(
        task=task_id, state=Message.State.WAITING, kind__in=[*Message.SPOKEN, Message.Kind.CHILDREN]
    ).exists()


@transaction.atomic
def succeed(lease: Lease, *, result: str, output: Any, verified: bool, reason: str) -> bool:
    """End the Task well, unless someone spoke to it meanwhile. Say whether it ended."""
    task = lock_leased(lease)
    if is_spoken_to(task.id):
        return False
    # These stay as they are, as they may be the next Task's input. They are redacted where they are shown.
    fields = {"result": clean(result), "output": clean(output), "verified": verified}
    transition(task, Status.SUCCEEDED, actor=WORKER, reason=reason, **fields)
    return True

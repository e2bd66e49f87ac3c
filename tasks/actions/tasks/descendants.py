"""Limit, lock and cancel all the Tasks below one Task."""

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from tasks import limits, wakeups
from tasks.actions import locks
from tasks.actions.tasks.transitions import lock, transition
from tasks.actors import Actor
from tasks.models import Approval, AuditEntry, Command, Effect, Message, Node, Task
from tasks.states import Status
from tasks.text.cleaning import clean
from tasks.text.redaction import redact

# Nodes that are ready to start but have no Task yet. The head of a fan-out never has a Task.
QUEUED = Q(state=Node.State.RUNNING, task=None) & ~Q(group="", spec__has_key="each")
UNSTARTED = Q(state=Node.State.WAITING) | QUEUED


def lock_capacity(parent: Task) -> int | None:
    """Return how many more Tasks the family may have, and keep other transactions from adding any.

    Return None if another transaction is adding Tasks now. Waiting for it would occupy a connection, and could deadlock
    with a cancel.
    """
    root_id = parent.root_id or parent.id
    if not locks.try_serialize(f"family:{root_id}"):
        return None
    return limits.FAMILY - Task.objects.filter(root=root_id).count()


def lock_unfinished(tasks: QuerySet[Task]) -> list[str]:
    """Lock these Tasks and their descendants, and return their ids.

    It goes from the top down, because a locked parent can start no more children. A Task that ends while this waits for
    its row is left out.
    """
    found: list[str] = []
    while level := list(
        tasks.filter(ended_at=None).order_by("id").select_for_update(no_key=True).values_list("id", flat=True)
    ):
        found += level
        tasks = Task.objects.filter(parent__in=level)
    return found


def cancel(children: QuerySet[Task], *, actor: Actor, reason: str) -> None:
    """Cancel some children of a locked Task and their descendants. Many Tasks take only a few statements."""
    if not (ids := lock_unfinished(children)):
        return
    tasks, own = Task.objects.filter(id__in=ids), OuterRef("id")
    has_open_work = (
        Q(Exists(Command.objects.filter(task=own, ended_at=None)))
        | Exists(Approval.objects.filter(task=own, status=Approval.Status.PENDING))
        | Exists(Effect.objects.filter(task=own, state=Effect.State.PENDING))
        | Exists(Message.objects.filter(task=own, kind__in=Message.SPOKEN))
    )
    for id in tasks.filter(has_open_work).values_list("id", flat=True):
        transition(lock(id), Status.CANCELLED, actor=actor, reason=reason)
    _cancel_together(tasks.filter(ended_at=None), actor, reason)


def _cancel_together(tasks: QuerySet[Task], actor: Actor, reason: str) -> None:
    """Do in bulk what `transition` does, for children with no open Command, Approval, Effect or message."""
    if not (rows := list(tasks.values_list("id", "status", "version", "project"))):
        return
    reason = redact(clean(reason), rows[0][3])
    tasks.update(
        status=Status.CANCELLED,
        version=F("version") + 1,
        reason=reason,
        waiting_for="",
        wake_at=None,
        lease_until=None,
        pause=None,
        paused_at=None,
        indexed=False,
        ended_at=timezone.now(),
        updated_at=Now(),
    )
    AuditEntry.objects.bulk_create(
        AuditEntry(
            task_id=id,
            actor=actor.name,
            action=f"task.{Status.CANCELLED}",
            detail={"was": was, "reason": reason, "version": version + 1},
        )
        for id, was, version, _ in rows
    )
    wakeups.wake(wakeups.ADVANCE, wakeups.WATCHDOG_QUEUE)

"""All the Tasks below one: keep them within the limit, and cancel many at once."""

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

# Nodes whose turn has come, and that have no Task as yet. The head of a fan-out never has one.
QUEUED = Q(state=Node.State.RUNNING, task=None) & ~Q(group="", spec__has_key="each")
UNSTARTED = Q(state=Node.State.WAITING) | QUEUED


def lock_capacity(parent: Task) -> int | None:
    """How many more Tasks its family may have. No other transaction adds one until this one ends.

    None if another is adding some now. To wait for it would hold a connection, and could deadlock with a cancel.
    """
    root_id = parent.root_id or parent.id
    if not locks.try_serialize(f"family:{root_id}"):
        return None
    return limits.FAMILY - Task.objects.filter(root=root_id).count()


def lock_unfinished(tasks: QuerySet[Task]) -> list[str]:
    """Lock these and all below them, from the top down, as a locked parent can start no more children.

    One that ends by itself while this waits for its row is left out.
    """
    found: list[str] = []
    while level := list(
        tasks.filter(ended_at=None).order_by("id").select_for_update(no_key=True).values_list("id", flat=True)
    ):
        found += level
        tasks = Task.objects.filter(parent__in=level)
    return found


def cancel(children: QuerySet[Task], *, actor: Actor, reason: str) -> None:
    """Cancel some children of a locked Task, and all below them, in a few statements however many they are."""
    if not (ids := lock_unfinished(children)):
        return
    doomed, own = Task.objects.filter(id__in=ids), OuterRef("id")
    has_loose_ends = (
        Q(Exists(Command.objects.filter(task=own, ended_at=None)))
        | Exists(Approval.objects.filter(task=own, status=Approval.Status.PENDING))
        | Exists(Effect.objects.filter(task=own, state=Effect.State.PENDING))
        | Exists(Message.objects.filter(task=own, kind__in=Message.SPOKEN))
    )
    for id in doomed.filter(has_loose_ends).values_list("id", flat=True):
        transition(lock(id), Status.CANCELLED, actor=actor, reason=reason)
    _cancel_together(doomed.filter(ended_at=None), actor, reason)


def _cancel_together(tasks: QuerySet[Task], actor: Actor, reason: str) -> None:
    """All that `transition` does to a child that has nothing open."""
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

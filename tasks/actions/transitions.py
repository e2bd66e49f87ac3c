"""The one door through which a Task's status changes."""

from datetime import datetime, timedelta

from django.db.models import Max, Q
from django.db.models.expressions import Combinable
from django.db.models.functions import Now
from django.utils import timezone

from tasks import wakeups
from tasks.actions import audit
from tasks.actors import Actor
from tasks.cleaning import clean
from tasks.errors import Conflict
from tasks.models import Message, Step, Task
from tasks.states import ENDED, Status, WaitingFor, may_move

LEASE = timedelta(seconds=6)


def lock(task_id: str) -> Task:
    return Task.objects.select_for_update(of=["self"], no_key=True).select_related("role").get(id=task_id)


def transition(
    task: Task,
    status: Status,
    *,
    actor: Actor,
    reason: str = "",
    waiting_for: WaitingFor | None = None,
    wake_at: datetime | Combinable | None = None,
    **fields: object,
) -> None:
    """Move a locked Task, and set `fields` with it. The caller holds the transaction."""
    old = Status(task.status)
    if not may_move(old, status):
        raise Conflict(f"Task {task.id} is {old}, so it cannot become {status}.")
    changes = {
        "status": status.value,
        "version": task.version + 1,
        "reason": clean(reason),
        "waiting_for": waiting_for or "",
        "ended_at": timezone.now() if status in ENDED else None,
        **fields,
    }
    # Leases and timers go by the database's clock, which is the same for every host.
    lease_until = Now() + LEASE if status == Status.RUNNING else None
    Task.objects.filter(id=task.id).update(**changes, wake_at=wake_at, lease_until=lease_until, updated_at=Now())
    for name, value in changes.items():
        setattr(task, name, value)
    audit.record(f"task.{status}", actor=actor, task_id=task.id, was=old, reason=reason, version=task.version)

    if status == Status.PENDING:
        wakeups.wake_worker(task.role.capability)
    elif status in ENDED:
        task.commands.filter(ended_at=None).update(ended_at=Now(), stopped="its Task ended")
        _return_unheard_messages(task, actor)


def _return_unheard_messages(task: Task, actor: Actor) -> None:
    """Mark what people said that no model answered, whether it still waits or just entered the history."""
    said = task.inbox.filter(kind=Message.Kind.PERSON)
    if not said.exists():
        return
    answered = task.steps.filter(kind=Step.Kind.REPLY).aggregate(last=Max("number", default=0))["last"]
    for message in said.filter(Q(step=None) | Q(step__gt=answered)).order_by("id"):
        message.state = Message.State.UNDELIVERED
        message.save(update_fields=["state"])
        audit.record("message.undelivered", actor=actor, task_id=task.id, message=message.id, sender=message.sender)

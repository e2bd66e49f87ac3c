"""Limit, lock and cancel all the Tasks below one Task."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from tasks import limits
from tasks.actions import locks
from tasks.actions.tasks.transitions import cancel_in_bulk, lock, transition
from tasks.actors import Actor
from tasks.models import Approval, Command, Effect, Message, Node, Task
from tasks.states import Status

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
    cancel_in_bulk(tasks.filter(ended_at=None), actor=actor, reason=reason)

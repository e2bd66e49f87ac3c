"""A Worker's lease on a Task. It follows `tasks.actions.leases`, and also changes the Task's status."""

from dataclasses import dataclass

import psycopg
from django.db import transaction
from django.db.models import Q, QuerySet

from tasks.actions import leases, locks
from tasks.actions.governance import quotas
from tasks.actions.tasks.transitions import lock, transition
from tasks.actors import WORKER
from tasks.errors import LeaseLost
from tasks.models import Task
from tasks.policy import Policy, current
from tasks.states import Status
from tasks.text.cleaning import clean

# A Task whose Workers died this often without storing a Step may be what kills them.
SUSPECT_TRIES = 2
MOST_TRIES = 4


@dataclass(frozen=True)
class Lease:
    task_id: str
    fence: int


def claimable(policy: Policy) -> QuerySet[Task]:
    """Select the pending Tasks that no pause or Quota blocks. Call it in a transaction."""
    pending = Task.objects.filter(status=Status.PENDING)
    return pending.none() if policy.paused else pending.exclude(quotas.at_their_limit(policy.quotas))


@transaction.atomic
def claim(capability: str, policy: Policy | None = None, *, tries_below: int | None = None) -> Task | None:
    """Lease the best due Task. The try is counted now, since a Worker that dies cannot count it."""
    due = claimable(policy or current()).filter(Q(tries__lt=tries_below) if tries_below else Q())
    due = due.filter(role__capability=capability).order_by(*Task.QUEUE_ORDER)
    if not (id := locks.skip_locked(due).values_list("id", flat=True).first()):
        return None
    task = lock(id)
    transition(task, Status.RUNNING, actor=WORKER, fence=task.fence + 1, tries=task.tries + 1, spoken_to=False)
    return task


def lock_leased(lease: Lease) -> Task:
    task = lock(lease.task_id)
    if task.lease_until is None or task.fence != lease.fence:
        raise LeaseLost(lease)
    return task


def _leased(lease: Lease) -> QuerySet[Task]:
    return leases.matching(Task, (lease.task_id, lease.fence))


def lock_history(lease: Lease) -> int:
    """Lock the Task without loading it, and return the number of its last Step."""
    for last_step in _leased(lease).select_for_update(no_key=True).values_list("last_step", flat=True):
        return last_step
    raise LeaseLost(lease)


def update(lease: Lease, **fields: object) -> None:
    """Store a fact about the work, such as its executor. A change of status goes through `transition`."""
    if not _leased(lease).update(**clean(fields)):
        raise LeaseLost(lease)


@transaction.atomic
def release(lease: Lease, reason: str = "Its Worker was stopped.") -> None:
    """Return a Task to its queue, without counting the try."""
    task = lock_leased(lease)
    transition(task, Status.PENDING, actor=WORKER, reason=reason, tries=max(task.tries - 1, 0))


_REFUND = "UPDATE tasks_task SET tries = tries - 1 WHERE id = %s AND last_step = %s AND tries > 0 AND ended_at IS NULL"


def refund_try(task_id: str, last_step: int, connection: psycopg.Connection) -> None:
    """Give back the try of a lease whose Worker outlived it, since the Task did not kill that Worker."""
    connection.execute(_REFUND, [task_id, last_step])

"""A Worker's hold on a Task: taken, renewed and given up."""

from collections.abc import Collection
from dataclasses import dataclass

import psycopg
from django.db import transaction
from django.db.models import QuerySet

from tasks.actions import locks, quotas
from tasks.actions.transitions import LEASE, lock, transition
from tasks.actors import WORKER
from tasks.cleaning import clean
from tasks.errors import LeaseLost
from tasks.models import Task
from tasks.policy import Policy, current
from tasks.states import Status

# A Task whose Workers died this often without storing a Step may be what kills them.
SUSPECT_TRIES = 2
MOST_TRIES = 4


@dataclass(frozen=True)
class Lease:
    task_id: str
    fence: int


def claimable(policy: Policy) -> QuerySet[Task]:
    """Call it in a transaction."""
    pending = Task.objects.filter(status=Status.PENDING)
    return pending.none() if policy.paused else pending.exclude(quotas.at_their_limit(policy.quotas))


@transaction.atomic
def claim(capability: str, policy: Policy | None = None, *, suspects: bool = True) -> Task | None:
    """Lease the best due Task. The try is counted now, since a Worker that dies cannot count it."""
    due = claimable(policy or current()).filter(role__capability=capability)
    due = due.order_by("speculative", "-spoken_to", "-priority", "deadline", "created_at")
    for task in locks.free(due if suspects else due.filter(tries__lt=SUSPECT_TRIES), 1, "role", "project"):
        transition(task, Status.RUNNING, actor=WORKER, fence=task.fence + 1, tries=task.tries + 1, spoken_to=False)
        return task
    return None


def lock_leased(lease: Lease) -> Task:
    task = lock(lease.task_id)
    if task.status != Status.RUNNING or task.fence != lease.fence:
        raise LeaseLost(lease)
    return task


def _held(lease: Lease) -> QuerySet[Task]:
    return Task.objects.filter(id=lease.task_id, fence=lease.fence, status=Status.RUNNING)


def lock_history(lease: Lease) -> int:
    """Lock the Task without loading it, and return the number of its last Step."""
    for last_step in _held(lease).select_for_update(no_key=True).values_list("last_step", flat=True):
        return last_step
    raise LeaseLost(lease)


def update(lease: Lease, **fields: object) -> None:
    """Note a fact about the work, such as its executor. A status goes through `transition`."""
    if not _held(lease).update(**clean(fields)):
        raise LeaseLost(lease)


@transaction.atomic
def release(lease: Lease, reason: str = "Its Worker was stopped.") -> None:
    """Return a Task to its queue. That costs it no try."""
    task = lock_leased(lease)
    transition(task, Status.PENDING, actor=WORKER, reason=reason, tries=max(task.tries - 1, 0))


# One Task's locked row must not delay the renewal of the others: it is skipped, and still reported as held.
_RENEW = """
WITH held AS (
    SELECT task.id, task.fence FROM tasks_task task
    JOIN unnest(%s::varchar[], %s::integer[]) AS lease (id, fence) USING (id, fence)
    WHERE task.status = 'running'
), free AS (
    SELECT task.id FROM tasks_task task JOIN held USING (id, fence)
    WHERE task.status = 'running' FOR NO KEY UPDATE OF task SKIP LOCKED
), renewed AS (
    UPDATE tasks_task SET lease_until = statement_timestamp() + %s WHERE id IN (SELECT id FROM free)
)
SELECT id, fence FROM held
"""


def renew(connection: psycopg.Connection, leases: Collection[Lease]) -> set[Lease]:
    """Extend these leases, and return those that still hold."""
    columns = [lease.task_id for lease in leases], [lease.fence for lease in leases]
    return {Lease(*row) for row in connection.execute(_RENEW, [*columns, LEASE], prepare=False)}


_FORGIVE = "UPDATE tasks_task SET tries = tries - 1 WHERE id = %s AND last_step = %s AND tries > 0 AND ended_at IS NULL"


def forgive(connection: psycopg.Connection, task_id: str, last_step: int) -> None:
    """Give back the try of a lease whose Worker outlived it, as the Task cannot have killed that Worker."""
    connection.execute(_FORGIVE, [task_id, last_step], prepare=False)

"""A Worker's hold on a Task: taken, renewed and given up."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import psycopg
from django.db import transaction
from django.db.models import Q, QuerySet

from tasks.actions import locks
from tasks.actions.governance import quotas
from tasks.actions.tasks.transitions import LEASE, lock, transition
from tasks.actors import WORKER
from tasks.errors import LeaseLost
from tasks.models import Task
from tasks.policy import Policy, current
from tasks.postgres.prepared import Prepared
from tasks.states import Status
from tasks.text.cleaning import clean

# A Task whose Workers died this often without storing a Step may be what kills them.
SUSPECT_TRIES = 2
MOST_TRIES = 4


@dataclass(frozen=True)
class Lease:
    task_id: str
    fence: int


backlog = Prepared(lambda: Task.objects.filter(status=Status.PENDING))


def claimable(policy: Policy) -> QuerySet[Task]:
    """Call it in a transaction."""
    pending = backlog.queryset()
    return pending.none() if policy.paused else pending.exclude(quotas.at_their_limit(policy.quotas))


@lru_cache(maxsize=16)
def _best(at_their_limit: Q, suspects: bool) -> Prepared[str]:
    due = backlog.queryset().exclude(at_their_limit).filter(Q() if suspects else Q(tries__lt=SUSPECT_TRIES))
    due = locks.unheld(due.order_by("speculative", "-spoken_to", "-priority", "deadline", "created_at"))
    return Prepared(lambda capability: due.filter(role__capability=capability).values_list("id", flat=True)[:1])


@transaction.atomic
def claim(capability: str, policy: Policy | None = None, *, suspects: bool = True) -> Task | None:
    """Lease the best due Task. The try is counted now, since a Worker that dies cannot count it."""
    policy = policy or current()
    if policy.paused or not (id := _best(quotas.at_their_limit(policy.quotas), suspects).first(capability)):
        return None
    task = lock(id)
    transition(task, Status.RUNNING, actor=WORKER, fence=task.fence + 1, tries=task.tries + 1, spoken_to=False)
    return task


def lock_leased(lease: Lease) -> Task:
    task = lock(lease.task_id)
    if task.status != Status.RUNNING or task.fence != lease.fence:
        raise LeaseLost(lease)
    return task


_held = Prepared(lambda id, fence: Task.objects.filter(id=id, fence=fence, status=Status.RUNNING))
_last_step = Prepared(
    lambda *lease: _held.queryset(*lease).select_for_update(no_key=True).values_list("last_step", flat=True)
)


def lock_history(lease: Lease) -> int:
    """Lock the Task without loading it, and return the number of its last Step."""
    for last_step in _last_step.all(lease.task_id, lease.fence):
        return last_step
    raise LeaseLost(lease)


def update(lease: Lease, **fields: object) -> None:
    """Note a fact about the work, such as its executor. A status goes through `transition`."""
    if not _held.update(lease.task_id, lease.fence, **clean(fields)):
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

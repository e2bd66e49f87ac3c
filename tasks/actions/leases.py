"""The one way to claim work: Tasks, the Router's batches, arriving Events, polls and Effects all take a lease.

1. `take` locks a due row, skipping those that others have locked. It adds one to the row's `fence`, and sets the column
   that the model names in `LEASE_END` to a few seconds from now. Until then the row is not due.
2. `tasks.actions.renewal` moves that time on while the work lasts. If the process dies, the row is soon due again.
3. Each write goes through `held` or `release`, which match the fence. So a process that froze past its lease, and wakes
   after another has taken the row, changes nothing.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import reduce
from operator import or_
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from tasks.actions import locks
from tasks.models import Channel, Effect, Event, Reservation, Task

LEASE = timedelta(seconds=6)

Leased = Task | Event | Effect | Channel | Reservation
Row = TypeVar("Row", bound=Leased)


def take(due: QuerySet[Row], **changes: object) -> Row | None:
    """Lease the first due row, and make `changes` with it. The row that is returned does not show those changes."""
    if not due.exists():  # Most calls find nothing, and this is cheaper than a transaction.
        return None
    with transaction.atomic():
        if row := locks.skip_locked(due).first():
            start([row], **changes)
        return row


def start(rows: Sequence[Leased], **changes: object) -> None:
    """Lease rows of one model that the caller has locked."""
    model = type(rows[0])
    locked = model.objects.filter(pk__in=[row.pk for row in rows])
    locked.update(fence=F("fence") + 1, **{model.LEASE_END: Now() + LEASE}, **changes)
    for row in rows:
        row.fence += 1


def held(*rows: Row) -> QuerySet[Row]:
    """Select those of the rows whose lease this caller still has."""
    return matching(type(rows[0]), *((row.pk, row.fence) for row in rows))


def matching(model: type[Row], *leases: tuple[object, int]) -> QuerySet[Row]:
    """Like `held`, for a caller that has only each row's id and fence."""
    ours = reduce(or_, (Q(pk=id, fence=fence) for id, fence in leases))
    leased: Any = model.objects.filter(ours, **{f"{model.LEASE_END}__isnull": False})
    return leased


def release(ours: QuerySet[Row], **changes: object) -> bool:
    """End the leases that `held` selected, and say whether there were any. `changes` say when the rows are due."""
    return bool(ours.update(fence=F("fence") + 1, **changes))


def after(seconds: float) -> Any:
    """A time by the database's clock, which is the same for every host."""
    return Now() + timedelta(seconds=seconds)

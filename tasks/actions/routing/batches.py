"""The Router's hold on some Events. A Project has one batch at a time, so its Events are judged in order."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from tasks import wakeups
from tasks.actions.governance import platform
from tasks.actions.locks import serialize
from tasks.actions.tasks.transitions import LEASE
from tasks.models import Event
from tasks.postgres.prepared import Prepared
from tasks.text.cleaning import clean

_LOOKED_AT = 300


@dataclass(frozen=True)
class Waiting:
    event: Event
    due: bool
    # An earlier Event of its conversation waits in another Project.
    behind: bool


@dataclass(frozen=True)
class Batch:
    claim: str
    events: list[Event]


@transaction.atomic
def claim(project_id: int, choose: Callable[[list[Waiting]], list[Event]]) -> Batch | None:
    serialize(f"route:{project_id}")
    undecided = Event.objects.undecided().filter(project=project_id)
    if undecided.filter(claimed_until__gt=Now()).exists():
        return None
    elsewhere = Event.objects.undecided().exclude(project=project_id).exclude(conversation="")
    rows = (
        undecided.filter(~platform.is_paused())
        .select_related("project", "user", "rule__role", "rule__project")
        .annotate(
            due=Q(due_at__lte=Now()),
            behind=Exists(elsewhere.filter(conversation=OuterRef("conversation"), id__lt=OuterRef("id"))),
        )
    )
    events = choose([Waiting(event, event.due, event.behind) for event in rows.order_by("id")[:_LOOKED_AT]])
    if not events:
        return None
    batch = Batch(secrets.token_hex(8), events)
    undecided.filter(id__in=[event.id for event in events]).update(claim=batch.claim, claimed_until=Now() + LEASE)
    return batch


def renew(batch: Batch) -> bool:
    return bool(Event.objects.undecided().filter(claim=batch.claim).update(claimed_until=Now() + LEASE))


def still_held(batch: Batch) -> set[int]:
    """Lock the batch's Events, less any that were stopped or claimed anew meanwhile."""
    held = Event.objects.undecided().filter(claim=batch.claim).select_for_update(no_key=True)
    return set(held.order_by("id").values_list("id", flat=True))


def release(batch: Batch, events: Sequence[Event], reason: str, *, seconds: float = 0, tried: bool = False) -> None:
    """Put Events back for a later batch."""
    Event.objects.undecided().filter(claim=batch.claim, id__in=[event.id for event in events]).update(
        claim="",
        claimed_until=None,
        reason=clean(reason),
        tries=F("tries") + int(tried),
        due_at=Now() + timedelta(seconds=seconds),
    )


@Prepared
def _projects_due() -> QuerySet[Event, int]:
    undecided = Event.objects.undecided()
    busy = undecided.filter(claimed_until__gt=Now()).values("project")
    due = undecided.filter(~platform.is_paused(), due_at__lte=Now()).exclude(project__in=busy)
    return due.values_list("project", flat=True).distinct()


def flush() -> None:
    """Wake the Router for each Project that has a due Event and no batch under way."""
    for project_id in _projects_due.all():
        wakeups.wake_router(project_id)

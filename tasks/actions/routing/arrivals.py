"""Events from channels, between being stored and being complete. Those of one conversation go in order."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from tasks import wakeups
from tasks.actions import locks
from tasks.actions.tasks.transitions import LEASE
from tasks.models import Channel, Event
from tasks.postgres.prepared import Prepared
from tasks.text.cleaning import clean


@Prepared
def _due() -> QuerySet[Event]:
    raw = Event.objects.filter(raw=True)
    earlier = raw.filter(source=OuterRef("source"), conversation=OuterRef("conversation"), id__lt=OuterRef("id"))
    return raw.filter(~Exists(earlier), Q(claimed_until=None) | Q(claimed_until__lt=Now()))


def claim() -> Event | None:
    """The try is counted now, as an Event that kills its process cannot count it."""
    if not _due.exists():
        return None
    with transaction.atomic():
        if event := locks.unheld(_due.queryset()).select_related("project").order_by("id").first():
            event.claim, event.tries = secrets.token_hex(8), event.tries + 1
            Event.objects.filter(id=event.id).update(
                claim=event.claim, claimed_until=Now() + LEASE, tries=F("tries") + 1, reason=""
            )
        return event


def _held(event: Event) -> QuerySet[Event]:
    return Event.objects.filter(id=event.id, raw=True, claim=event.claim)


def renew(event: Event) -> bool:
    return bool(_held(event).update(claimed_until=Now() + LEASE))


def try_later(event: Event, reason: str, seconds: float) -> None:
    _held(event).update(reason=clean(reason), claimed_until=Now() + timedelta(seconds=seconds))


def complete(event: Event, **fields: object) -> bool:
    """Store what the channel found out, unless a later try has the Event now."""
    done = clean(fields) | {"raw": False, "claim": "", "claimed_until": None, "tries": 0, "reason": ""}
    if not _held(event).update(**done):
        return False
    for name, value in done.items():
        setattr(event, name, value)
    return True


_to_poll = Prepared(lambda: Channel.objects.filter(enabled=True, poll_at__lte=Now()))


def claim_poll() -> Channel | None:
    if not _to_poll.exists():
        return None
    with transaction.atomic():
        if channel := locks.unheld(_to_poll.queryset()).select_related("project").first():
            renew_poll(channel)
        return channel


def renew_poll(channel: Channel) -> None:
    Channel.objects.filter(id=channel.id).update(poll_at=Now() + LEASE)


def end_poll(channel: Channel, state: dict[str, object], seconds: float, error: str = "") -> None:
    """Two polls at once can only read an Event twice, and its key makes that harmless, so this needs no fence."""
    poll_at = Now() + timedelta(seconds=seconds) if seconds else None
    Channel.objects.filter(id=channel.id).update(state=clean(state), poll_at=poll_at, error=clean(error))


def note_error(channel: Channel, error: str) -> None:
    Channel.objects.filter(id=channel.id).update(error=clean(error))


def look_up_again(event: Event) -> None:
    event.raw, event.verdict, event.reason, event.tries = True, None, "", 0
    event.save(update_fields=["raw", "verdict", "reason", "tries"])
    wakeups.wake_receiving()

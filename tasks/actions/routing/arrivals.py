"""Lease the two kinds of work on channels: completing an Event that has arrived, and polling."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from tasks import wakeups
from tasks.actions import leases
from tasks.actions.outbox import notices
from tasks.models import Channel, Event, Project
from tasks.postgres import sql
from tasks.text.cleaning import clean

# A service waits only a few seconds for the answer to its hook.
LOCK_SECONDS = 2.0
# No more tries than this stay counted in an outage, so that it does not look like an Event that kills its process.
COUNTED_TRIES = 2

# `leases.take` and `leases.release`, each in one statement, since nearly every channel's Event passes through both.
_CLAIM = f"""
WITH due AS (
    SELECT id FROM tasks_event later
    WHERE raw AND (claimed_until IS NULL OR claimed_until < statement_timestamp()) AND id = (
        SELECT min(id) FROM tasks_event WHERE raw AND source = later.source AND conversation = later.conversation
    )
    ORDER BY id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
)
UPDATE tasks_event
SET fence = fence + 1, claimed_until = statement_timestamp() + %(lease)s, tries = tries + 1, reason = ''
FROM due, tasks_project WHERE tasks_event.id = due.id AND tasks_project.id = project_id
RETURNING {sql.columns(Event, Project)}
"""
_COMPLETE = """
UPDATE tasks_event SET {changes}, fence = fence + 1
WHERE id = %(id)s AND fence = %(fence)s AND claimed_until IS NOT NULL RETURNING id
"""
_BEGIN = """
SELECT set_config('lock_timeout', %(patience)s, true)
WHERE NOT EXISTS (SELECT FROM tasks_event WHERE raw AND source = %(source)s AND conversation = %(conversation)s)
"""
# An echo can arrive before its Effect's outcome is stored, so the marker counts too.
_ECHO = """
SELECT 1 FROM tasks_effect
WHERE channel = %(source)s AND (external_id = %(key)s::text AND external_id <> '' OR marker = %(key)s) LIMIT 1
"""


def due() -> QuerySet[Event]:
    """Select the Events that `claim` can take."""
    raw = Event.objects.filter(raw=True)
    earlier = raw.filter(source=OuterRef("source"), conversation=OuterRef("conversation"), id__lt=OuterRef("id"))
    return raw.filter(~Exists(earlier), Q(claimed_until=None) | Q(claimed_until__lt=Now()))


def claim() -> Event | None:
    """Lease the oldest incomplete Event. Those of one conversation go in order.

    The try is counted now, since a process that the Event kills cannot count it.
    """
    for values in map(iter, sql.run(_CLAIM, {"lease": leases.LEASE})):
        event = sql.read(Event, values)
        event.project = sql.read(Project, values)
        return event
    return None


def begin_at_once(source: str, conversation: str) -> bool:
    """Say whether an Event can be decided in this transaction, and if so, limit the transaction's waits for locks.

    It cannot if it would overtake an incomplete Event of its conversation.
    """
    where = {"source": source, "conversation": clean(conversation)}
    return bool(sql.run(_BEGIN, where | {"patience": f"{LOCK_SECONDS}s"}))


def is_echo(source: str, key: str) -> bool:
    """Say whether an Event with this key is a message that the agent sent."""
    return bool(sql.run(_ECHO, {"source": source, "key": clean(key)}))


def try_later(event: Event, reason: str, seconds: float) -> None:
    again = {"tries": min(event.tries, COUNTED_TRIES), "claimed_until": leases.after(seconds)}
    leases.release(leases.held(event), reason=clean(reason), **again)


def complete(event: Event, **fields: object) -> bool:
    """Store what the channel looked up, unless a later try has the Event now."""
    done = clean(fields) | {"raw": False, "claimed_until": None, "tries": 0, "reason": ""}
    for name, value in done.items():
        setattr(event, name, value)
    changes = sql.written(event, done)
    lease = {"id": event.id, "fence": event.fence}
    return bool(sql.run(_COMPLETE.format(changes=sql.assignments(changes)), changes | lease))


def due_polls() -> QuerySet[Channel]:
    return Channel.objects.filter(enabled=True, poll_at__lte=Now())


def claim_poll() -> Channel | None:
    return leases.take(due_polls().select_related("project"))


@transaction.atomic
def end_poll(channel: Channel, state: dict[str, object], seconds: float, error: str = "", notice: str = "") -> None:
    """Poll again after `seconds`, or with 0, not at all."""
    poll_at = leases.after(seconds) if seconds else None
    if leases.release(leases.held(channel), state=clean(state), poll_at=poll_at, error=clean(error)) and notice:
        notices.for_the_team(channel.project, clean(notice))


def note_error(channel: Channel, error: str) -> None:
    Channel.objects.filter(id=channel.id).update(error=clean(error))


def look_up_again(event: Event) -> None:
    event.raw, event.verdict, event.reason, event.tries = True, None, "", 0
    event.save(update_fields=["raw", "verdict", "reason", "tries"])
    wakeups.wake_receiving()

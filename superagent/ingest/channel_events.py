"""Receive a channel's Events: store each at once, look up its details on the `route` queue, then run the fast path.

If a channel has nothing to look up, the fast path runs as the Event is stored. This module also polls channels.
"""

import logging
from copy import copy
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone
from psycopg.errors import DeadlockDetected, LockNotAvailable, QueryCanceled

from superagent.channels import base, registry, size_limits
from superagent.channels.base import Completion
from superagent.channels.errors import Busy, ChannelError, Rejected, Unclear
from superagent.ingest import intake
from tasks import dependencies, wakeups
from tasks.actions import events
from tasks.actions.events import NewEvent
from tasks.actions.execution import artifacts
from tasks.actions.governance import health
from tasks.actions.people import accounts
from tasks.actions.renewal import renewing
from tasks.actions.routing import arrivals
from tasks.errors import StorageAway
from tasks.models import Channel, Event, Project, Verdict
from tasks.text.cleaning import clean

# Wait out an outage, because no service sends an Event again. MOST_TRIES limits look-ups that kill the process,
# and those that the database still fails after this time.
PATIENCE = timedelta(hours=6)
MOST_TRIES = 5
POLL_AGAIN_SECONDS = 60
LONGEST_PAUSE_SECONDS = 64
# These say nothing about the Event or its author.
_OUR_OUTAGES = OperationalError, InterfaceError, StorageAway

logger = logging.getLogger(__name__)


def store(row: Channel, new: NewEvent) -> Event:
    if not registry.connect(row).looks_up:
        try:
            return intake.take_in(lambda: _store(row, new, raw=False))
        except OperationalError as error:
            # If only the fast path was stopped, the `route` queue tries again, because the service may not.
            if not isinstance(error.__cause__, DeadlockDetected | LockNotAvailable | QueryCanceled):
                raise
    return intake.take_in(lambda: _store(row, new, raw=True))


def _store(row: Channel, new: NewEvent, *, raw: bool) -> tuple[Event, bool]:
    raw = raw or not arrivals.begin_at_once(row.key, new.conversation)
    fitted = size_limits.fit(new.text, new.payload)
    names: dict[str, Any] = {"author": new.author[:200] or "unknown", "kind": new.kind[:100]}
    own = new.own or (not raw and arrivals.is_echo(row.key, new.key))
    new = replace(new, text=fitted.text, payload=fitted.payload, own=own, **names)
    project = _project(new.project) or row.project
    user = None if raw else accounts.owner_of(row.key, clean(new.account))
    event, is_new = events.store(new, source=row.key, project=project, user=user, raw=raw)
    if is_new:
        event.channel = row
        fitted.attach_to(event)
        if raw:
            wakeups.wake_receiving()
    return event, is_new


def _project(name: str | None) -> Project | None:
    return Project.objects.named(name).first() if name else None


def complete_due() -> None:
    while event := arrivals.claim():
        if event.tries > MOST_TRIES:
            ignore = "Each try to decide it failed; the log has more." if event.tries > 2 * MOST_TRIES else ""
            _finish(event, Completion(ignore=ignore), "The look-up of its details never finished.")
            continue
        wakeups.wake_receiving()  # Another thread takes the rest, so a slow service does not delay them.
        try:
            channel = registry.named(event.source)
            with renewing(event):
                found = Completion() if event.own else channel.complete(event)
        except Exception as error:
            _after_failure(event, error)
            continue
        try:
            _finish(copy(event), found, "")  # A copy: `_finish` clears the lease, and a rollback would not restore it.
        except _OUR_OUTAGES as error:
            _after_failure(event, error)


def _after_failure(event: Event, error: Exception) -> None:
    if not isinstance(error, (ChannelError, *_OUR_OUTAGES)):
        logger.exception("%s could not be completed", event)
    age = timezone.now() - event.created_at
    if isinstance(error, StorageAway) or (isinstance(error, (Busy, Unclear, *_OUR_OUTAGES)) and age < PATIENCE):
        # Each pause is as long as all before it.
        pause = getattr(error, "retry_after", None) or min(max(age.total_seconds(), 1), LONGEST_PAUSE_SECONDS)
        arrivals.try_later(event, str(error), min(pause, 3600))
    elif not isinstance(error, _OUR_OUTAGES):  # Otherwise its lease expires, and the try counts towards MOST_TRIES.
        _finish(event, Completion(), str(error) if isinstance(error, ChannelError) else repr(error))


@transaction.atomic
def _finish(event: Event, found: Completion, failure: str) -> None:
    """Store the looked-up details and run the fast path. A failed look-up adds nothing, so it grants no rights."""
    others = "files", "events", "ignore"
    fields = {name: value for name, value in vars(found).items() if value is not None and name not in others}
    fields["project"] = _project(found.project) or event.project
    fields["author"] = fields.get("author", event.author)[:200]
    fields["user"] = accounts.owner_of(event.source, fields.get("account", event.account))
    if arrivals.is_echo(event.source, event.key):
        fields["own"] = True
    if not arrivals.complete(event, **fields):
        return None
    artifacts.attach(event, found.files)
    if (fitted := size_limits.fit(event.text, found.payload or {})).wholes:
        fitted.attach_to(event)
        artifacts.abridge_event(event, fitted.text, fitted.payload or event.payload)
    for new in found.events:
        assert event.channel
        _store(event.channel, new, raw=True)
    if found.ignore:
        return events.decide(event, Verdict.IGNORED, found.ignore)
    intake.apply_fast_path(event)
    if failure and event.verdict == Verdict.NOT_ALLOWED:
        events.decide(event, Verdict.NOT_ALLOWED, f"The look-up of {event.author} failed: {failure}")
    return None


def poll_due() -> None:
    while row := arrivals.claim_poll():
        wakeups.wake_receiving()  # Another thread polls the rest, so a slow service does not delay them.
        try:
            channel = registry.connect(row)
            with renewing(row):
                polled = channel.poll(row.state) if channel.poll_seconds else None
                for event in polled.events if polled else ():
                    store(row, event)
        except Exception as error:
            if not isinstance(error, ChannelError | StorageAway):
                logger.exception("The channel %s could not be polled", row)
            pause = POLL_AGAIN_SECONDS * (5 if isinstance(error, Rejected) else 1)
            arrivals.end_poll(row, row.state, getattr(error, "retry_after", None) or pause, str(error))
        else:
            state, problem = (polled.state, polled.problem) if polled else (row.state, "")
            arrivals.end_poll(row, state, channel.poll_seconds, problem, notice=polled.notice if polled else "")
            if polled and not problem:
                note_received(row, channel)


def note_received(row: Channel, channel: base.Channel) -> None:
    """Receiving shows that a channel works only if it does nothing else. It must not hide failing deliveries."""
    if not channel.sends(dict(channel.settings)):
        health.note_use(dependencies.channel(row))

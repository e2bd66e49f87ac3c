"""A channel's Events are stored at once, completed by the `route` queue, and only then decided."""

import logging
from copy import copy
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from superagent.channels import registry, size_limits
from superagent.channels.base import Completion
from superagent.channels.errors import Busy, ChannelError, Rejected, Unclear
from superagent.ingest import intake
from tasks import wakeups
from tasks.actions import events
from tasks.actions.events import NewEvent
from tasks.actions.execution import artifacts
from tasks.actions.people import accounts
from tasks.actions.renewal import renewing
from tasks.actions.routing import arrivals
from tasks.errors import StorageAway
from tasks.models import Channel, Effect, Event, Project, Verdict

# An outage is waited out, since no service sends a thing again. Tries bound only what kills its process.
PATIENCE = timedelta(hours=6)
MOST_TRIES = 5
POLL_AGAIN_SECONDS = 60
STORAGE_PAUSE_SECONDS = 10

logger = logging.getLogger(__name__)


@transaction.atomic
def store(row: Channel, new: NewEvent) -> Event:
    fitted = size_limits.fit(new.text, new.payload)
    names: dict[str, Any] = {"author": new.author[:200] or "unknown", "kind": new.kind[:100]}
    new = replace(new, text=fitted.text, payload=fitted.payload, **names)
    project = _project(new.project) or row.project
    event, is_new = events.store(new, source=row.name, project=project, user=None, raw=True)
    if is_new:
        fitted.attach_to(event)
        wakeups.wake_receiving()
    return event


def _project(name: str | None) -> Project | None:
    return Project.objects.filter(name__iexact=name).first() if name else None


def complete_due() -> None:
    while event := arrivals.claim():
        if event.tries > MOST_TRIES and not event.reason:
            _finish(event, Completion(), "Its look-up never ended.")
            continue
        try:
            channel = registry.named(event.source)
            with renewing(event):
                found = Completion() if event.own else channel.complete(event)
        except Exception as error:
            _after_failure(event, error)
            continue
        try:
            _finish(copy(event), found, "")  # It takes the claim off its copy, and a rollback would not put that back.
        except StorageAway as error:
            arrivals.try_later(event, str(error), STORAGE_PAUSE_SECONDS)


def _after_failure(event: Event, error: Exception) -> None:
    if not isinstance(error, ChannelError):
        logger.exception("%s could not be completed", event)
    if isinstance(error, Busy | Unclear) and timezone.now() - event.created_at < PATIENCE:
        arrivals.try_later(
            event, str(error), min(getattr(error, "retry_after", None) or 2 ** min(event.tries - 1, 6), 3600)
        )
    else:
        _finish(event, Completion(), str(error) if isinstance(error, ChannelError) else repr(error))


@transaction.atomic
def _finish(event: Event, found: Completion, failure: str) -> None:
    """A look-up that failed adds nothing, and so allows no one."""
    others = "files", "events", "ignore"
    fields = {name: value for name, value in vars(found).items() if value is not None and name not in others}
    fields["project"] = _project(found.project) or event.project
    fields["author"] = fields.get("author", event.author)[:200]
    fields["user"] = accounts.owner_of(event.source, fields.get("account", event.account))
    if Effect.objects.filter(channel=event.source, external_id=event.key).exists():
        fields["own"] = True
    if not arrivals.complete(event, **fields):
        return None
    artifacts.attach(event, found.files)
    if (fitted := size_limits.fit(event.text, found.payload or {})).wholes:
        fitted.attach_to(event)
        artifacts.abridge_event(event, fitted.text, fitted.payload or event.payload)
    for new in found.events:
        store(Channel.objects.get(name=event.source), new)
    if found.ignore:
        return events.decide(event, Verdict.IGNORED, found.ignore)
    intake.apply_fast_path(event)
    if failure and event.verdict == Verdict.NOT_ALLOWED:
        events.decide(event, Verdict.NOT_ALLOWED, f"The look-up of {event.author} failed: {failure}")
    return None


def poll_due() -> None:
    while row := arrivals.claim_poll():
        wakeups.wake_receiving()  # So that a slow service does not hold up the polls of the others.
        try:
            channel = registry.connect(row)
            with renewing(row):
                polled = channel.poll(row.state) if channel.poll_seconds else None
                for event in polled.events if polled else ():
                    store(row, event)
        except Exception as error:
            if not isinstance(error, ChannelError | StorageAway):
                logger.exception("The channel %s could not be polled", row)
            seconds = getattr(error, "retry_after", None) or POLL_AGAIN_SECONDS * (
                5 if isinstance(error, Rejected) else 1
            )
            arrivals.end_poll(row, row.state, seconds, str(error))
        else:
            state, problem = (polled.state, polled.problem) if polled else (row.state, "")
            arrivals.end_poll(row, state, channel.poll_seconds, problem)

"""Channels in this process: configured as a user does it, and driven as the queues drive them."""

import base64
import hmac

from superagent import delivery
from superagent.channels import registry
from superagent.ingest import channel_events
from tasks.actions.governance import configuration
from tasks.actions.outbox import effects
from tasks.models import SAY, Channel, Effect, Event, Project
from tasks.models.ids import new_id
from tests.record import person
from workers.tools.registry import names


def apply(**sections):
    return configuration.apply(sections, tools=names(), actor=person())


def connect(name, kind, **settings):
    """Configure a channel, and return its object."""
    apply(channels=[{"name": name, "kind": kind, **settings}])
    return registry.named(name)


def signature(secret: str, id: str, timestamp: str, body: bytes) -> str:
    """Sign a message by the Standard Webhooks scheme, as another program would."""
    key = base64.b64decode(secret.removeprefix("whsec_")) if secret.startswith("whsec_") else secret.encode()
    return "v1," + base64.b64encode(hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")).decode()


def heard() -> list[Event]:
    """Complete and judge all that has been stored, and return every Event. It needs `transactional_db`."""
    channel_events.complete_due()
    return list(Event.objects.order_by("id"))


def polled() -> list[Event]:
    """Poll every channel now."""
    Channel.objects.update(poll_at="2000-01-01T00:00Z")
    channel_events.poll_due()
    return heard()


def effect(channel, conversation, kind=SAY, place="", **payload) -> Effect:
    fields = {"kind": kind, "channel": channel, "conversation": conversation, "place": place}
    return effects.add(key=new_id(), project_id=Project.objects.first().id, payload=payload, **fields)


def delivered(*effects: Effect) -> list[Effect]:
    """Try each pending Effect once more, without its pause, and return these as they then are."""
    Effect.objects.filter(state=Effect.State.PENDING).update(due_at="2000-01-01T00:00Z")
    delivery.deliver_due()
    return [Effect.objects.get(id=each.id) for each in effects]

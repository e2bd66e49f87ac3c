"""Add Effects, lease them for the `deliver` queue, and schedule retries."""

from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from tasks import wakeups
from tasks.actions import leases
from tasks.actions.governance import platform
from tasks.models import Effect
from tasks.text.cleaning import clean
from tasks.text.redaction import redact

# The key of an Effect that a tool call made starts with this.
CALL_PREFIX = "call:"


def add(*, key: str, payload: dict[str, Any], project_id: int, **fields: Any) -> Effect:
    defaults = {"payload": redact(clean(payload), project_id), "project_id": project_id, **fields}
    effect, made = Effect.objects.get_or_create(key=key, defaults=defaults)
    if made:
        wakeups.wake_delivery()
    return effect


def due() -> QuerySet[Effect]:
    """Select the Effects that can be tried now. In one conversation, each waits for the one before it."""
    of_a_paused_task = Q(key__startswith=CALL_PREFIX, task__paused_at__isnull=False)
    pending = Effect.objects.filter(~of_a_paused_task, state=Effect.State.PENDING)
    earlier = pending.filter(channel=OuterRef("channel"), conversation=OuterRef("conversation"), id__lt=OuterRef("id"))
    return pending.filter(~Exists(earlier), ~platform.is_paused(), due_at__lte=Now())


def claim() -> Effect | None:
    """Lease a due Effect. It is marked as possibly sent at once, in case this process dies."""
    if effect := leases.take(due().order_by("id"), tries=F("tries") + 1, unclear=True):
        effect.tries += 1
    return effect


def held(effect: Effect) -> QuerySet[Effect]:
    """Select the Effect if this is still its latest try, and nothing has ended it."""
    return leases.held(effect).filter(state=Effect.State.PENDING, tries=effect.tries)


def confirm(effect: Effect) -> bool:
    """Return whether this try still has the lease, and extend the lease to its full length for sending."""
    return bool(held(effect).update(due_at=Now() + leases.LEASE))


def try_later(effect: Effect, error: str, seconds: float, *, unclear: bool) -> None:
    error = redact(clean(error), effect.project_id)
    leases.release(held(effect), error=error, unclear=unclear, due_at=leases.after(seconds))

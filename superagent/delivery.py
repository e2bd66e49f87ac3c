"""Perform each due Effect once, on the `deliver` queue. After an unclear try, first ask the service if it happened."""

import logging
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import timedelta

from django.db import InterfaceError, OperationalError
from django.utils import timezone

from superagent.channels import registry, sending
from superagent.channels.base import Channel, Receipt
from superagent.channels.errors import Busy, CannotTell, ChannelError, Rejected, Unclear
from tasks import dependencies, models, tracing, wakeups
from tasks.actions.governance import health
from tasks.actions.leases import LEASE
from tasks.actions.outbox import effect_outcomes, effects
from tasks.actions.renewal import renewing
from tasks.errors import StorageAway
from tasks.models import API, SAY, Effect

PATIENCE = timedelta(hours=24)
LONGEST_PAUSE_SECONDS = 120
# A service that timed out may still be processing the request, so wait before asking it.
SETTLING_SECONDS = 2

logger = logging.getLogger(__name__)


def deliver_due() -> None:
    while effect := effects.claim():
        if effect.channel == API:
            # API callers read their replies from the database, so a stored reply is delivered.
            with tracing.delivering(effect):
                effect_outcomes.done(effect, effect.marker, {})
        else:
            wakeups.wake_delivery()  # Another thread takes the rest, so a slow service does not delay them.
            _try(effect)


def _try(effect: Effect) -> None:
    try:
        with tracing.delivering(effect), renewing(effect):
            row = registry.require_row(effect.channel)
            with _noting_health(effect, row):
                receipt = _perform(effect, registry.connect(row))
    except (Busy, Unclear, StorageAway) as error:
        unclear = effect.unclear or isinstance(error, Unclear)
        if timezone.now() - effect.created_at > PATIENCE:
            return effect_outcomes.give_up(effect, str(error), unclear=unclear)
        pause = min(SETTLING_SECONDS * 2 ** min(effect.tries - 1, 10), LONGEST_PAUSE_SECONDS)
        effects.try_later(effect, str(error), getattr(error, "retry_after", None) or pause, unclear=unclear)
    except (Rejected, CannotTell) as error:
        effect_outcomes.give_up(effect, str(error), unclear=effect.unclear)
    except (OperationalError, InterfaceError):
        raise  # The lease expires, and the next try first asks the service.
    except Exception as error:
        logger.exception("%s met an internal error", effect)
        effect_outcomes.give_up(effect, f"It met an internal error ({error!r}).", unclear=True)
    else:
        effect_outcomes.done(effect, receipt.external_id, receipt.result)
    return None


def _noting_health(effect: Effect, row: models.Channel) -> AbstractContextManager[None]:
    """Only messages count. A refused push or merge says more about the change than about the channel."""
    return health.using(dependencies.channel(row), ChannelError) if effect.kind == SAY else nullcontext()


def _perform(effect: Effect, channel: Channel) -> Receipt:
    if effect.unclear:
        if found := channel.reconcile(effect):
            return found
        effect.unclear = False
    elif effect.tries > 1 and effect.payload.get("files"):
        # The text may have been sent although a file was refused.
        with suppress(CannotTell):
            if found := channel.reconcile(effect):
                return found
    with sending.checked_by(lambda: _confirm(effect)):
        sending.confirm()
        return channel.deliver(effect)


def _confirm(effect: Effect) -> None:
    """A process whose lease has ended must not send too. A late answer from the database proves nothing."""
    began = time.monotonic()
    if not effects.confirm(effect) or time.monotonic() - began > LEASE.total_seconds() / 2:
        raise Busy("Another process may be delivering it.")

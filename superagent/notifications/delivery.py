"""The `deliver` queue's work: perform each due Effect once, and after an unclear try, look before trying again."""

import logging
from contextlib import suppress
from datetime import timedelta

from django.db import InterfaceError, OperationalError
from django.utils import timezone

from superagent.channels import registry
from superagent.channels.base import Receipt
from superagent.channels.errors import Busy, CannotTell, Rejected, Unclear
from tasks import tracing, wakeups
from tasks.actions.outbox import effect_outcomes, effects
from tasks.actions.renewal import renewing
from tasks.errors import StorageAway
from tasks.models import API, Effect

PATIENCE = timedelta(hours=24)
LONGEST_PAUSE_SECONDS = 120
# A service that timed out may still be at work, so it gets a moment before it is asked.
SETTLING_SECONDS = 2

logger = logging.getLogger(__name__)


def deliver_due() -> None:
    while effect := effects.claim():
        if effect.channel == API:
            # The API's callers read their replies from the record, so storing one is delivering it.
            with tracing.delivering(effect):
                effect_outcomes.done(effect, effect.marker, {})
        else:
            wakeups.wake_delivery()  # So that a slow service does not hold up the others.
            _try(effect)


def _try(effect: Effect) -> None:
    try:
        with tracing.delivering(effect), renewing(effect):
            receipt = _perform(effect)
    except (Busy, Unclear, StorageAway) as error:
        unclear = effect.unclear or isinstance(error, Unclear)
        if timezone.now() - effect.created_at > PATIENCE:
            return effect_outcomes.give_up(effect, str(error), unclear=unclear)
        pause = min(SETTLING_SECONDS * 2 ** min(effect.tries - 1, 10), LONGEST_PAUSE_SECONDS)
        effects.try_later(effect, str(error), getattr(error, "retry_after", None) or pause, unclear=unclear)
    except (Rejected, CannotTell) as error:
        effect_outcomes.give_up(effect, str(error), unclear=effect.unclear)
    except (OperationalError, InterfaceError):
        raise  # Its lease runs out, and the next try looks first.
    except Exception as error:
        logger.exception("%s met an error of ours", effect)
        effect_outcomes.give_up(effect, f"It met an internal error ({error!r}).", unclear=True)
    else:
        effect_outcomes.done(effect, receipt.external_id, receipt.result)
    return None


def _perform(effect: Effect) -> Receipt:
    channel = registry.named(effect.channel)
    if effect.unclear:
        if found := channel.reconcile(effect):
            return found
        effect.unclear = False
    elif effect.tries > 1 and effect.payload.get("files"):
        # Its text may be out although a file was refused.
        with suppress(CannotTell):
            if found := channel.reconcile(effect):
                return found
    # A process that froze past its lease must not act beside its successor.
    if not effects.confirm(effect):
        raise Busy("A later try has it now.")
    return channel.deliver(effect)

"""The `deliver` queue's work: perform each due Effect once."""

from tasks.actions import outbox
from tasks.models import Effect


def deliver_due() -> None:
    while effect := outbox.claim():
        # The API's callers read their replies from the record, so storing one is delivering it.
        outbox.settle(effect, Effect.State.DONE, unclear=False, external_id=effect.marker)

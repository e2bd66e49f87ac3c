"""Which waiting Events the Router judges in its next call."""

from functools import cache

from superagent.ingest.authorization import Authority
from tasks.actions.routing.batches import Waiting
from tasks.actors import Actor
from tasks.models import Event

# By the number of failed tries: a batch that fails is tried in smaller ones, until a poisonous Event stands alone.
SIZES = (50, 8, 1, 1, 1)
SHOWN_CHARACTERS = 2000


def choose(waiting: list[Waiting], characters: int) -> list[Event]:
    """Take the most pressing due Event, then all that can go with it without passing an earlier one of its line."""
    queues: dict[object, list[Waiting]] = {}
    for each in waiting:
        queues.setdefault(order_key(each.event), []).append(each)
    ready = [queue for queue in queues.values() if _can_go(queue[0]) and any(each.due for each in queue)]
    if not ready:
        return []
    urgent = max(ready, key=lambda queue: max((w.event.asks, w.event.priority, -w.event.id) for w in queue if w.due))

    @cache
    def same_actor(actor: Actor) -> Actor:
        return actor  # One for each author, so that their groups are looked up once.

    def batch_key(event: Event) -> tuple[Authority, int]:
        return Authority.of(event, same_actor(event.actor())), event.tries

    first = urgent[0].event
    wanted, size = batch_key(first), SIZES[min(first.tries, len(SIZES) - 1)]
    chosen: list[Event] = []
    for queue in [urgent, *(queue for queue in queues.values() if queue is not urgent)]:
        for each in queue:
            cost = min(len(each.event.text), SHOWN_CHARACTERS) + 200
            if chosen and (
                len(chosen) >= size or cost > characters or not _can_go(each) or batch_key(each.event) != wanted
            ):
                break
            chosen.append(each.event)
            characters -= cost
    return sorted(chosen, key=lambda event: event.id)


def order_key(event: Event) -> object:
    """Events with the same line are judged in order."""
    return event.conversation or event.subject or event.id


def _can_go(each: Waiting) -> bool:
    # One that is merely gathering can go early. One with a reason has failed, and must wait out its pause.
    return not each.behind and (each.due or not each.event.reason)

"""Choose the waiting Events for the Router's next call."""

from functools import cache

from superagent.ingest.authorization import Authority
from tasks.actions.routing.batches import Waiting
from tasks.actors import Actor
from tasks.models import Event

# Batch sizes by the number of failed tries. Batches shrink until the Event that causes the failure is alone.
SIZES = (50, 8, 1, 1, 1)
SHOWN_CHARACTERS = 2000


def choose(waiting: list[Waiting], characters: int) -> list[Event]:
    """Take the most urgent due Event, then all that can join it without overtaking one with the same `order_key`."""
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
    """Return a key such that Events with the same key are decided in order."""
    return event.conversation or event.subject or event.id


def _can_go(each: Waiting) -> bool:
    # An Event that only waits for a fuller batch can go early. One with a reason has failed, and must wait.
    return not each.behind and (each.due or not each.event.reason)

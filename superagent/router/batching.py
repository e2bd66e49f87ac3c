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
    lines: dict[object, list[Waiting]] = {}
    for each in waiting:
        lines.setdefault(line_of(each.event), []).append(each)
    ready = [line for line in lines.values() if _can_go(line[0]) and any(each.due for each in line)]
    if not ready:
        return []
    pressing = max(ready, key=lambda line: max((w.event.asks, w.event.priority, -w.event.id) for w in line if w.due))

    @cache
    def same_actor(actor: Actor) -> Actor:
        return actor  # One for each author, so that their groups are looked up once.

    def lot(event: Event) -> tuple[Authority, int]:
        return Authority.of(event, same_actor(event.actor())), event.tries

    first = pressing[0].event
    wanted, size = lot(first), SIZES[min(first.tries, len(SIZES) - 1)]
    chosen: list[Event] = []
    for line in [pressing, *(line for line in lines.values() if line is not pressing)]:
        for each in line:
            cost = min(len(each.event.text), SHOWN_CHARACTERS) + 200
            if chosen and (len(chosen) >= size or cost > characters or not _can_go(each) or lot(each.event) != wanted):
                break
            chosen.append(each.event)
            characters -= cost
    return sorted(chosen, key=lambda event: event.id)


def line_of(event: Event) -> object:
    """Events with the same line are judged in order."""
    return event.conversation or event.subject or event.id


def _can_go(each: Waiting) -> bool:
    # One that is merely gathering can go early. One with a reason has failed, and must wait out its pause.
    return not each.behind and (each.due or not each.event.reason)

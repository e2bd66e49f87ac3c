"""Assign an Event to a Thread: by its subject, reply or references, or else by its likeness to recent messages."""

from collections.abc import Sequence

from superagent.ingest.authorization import Authority
from superagent.ingest.threads import matching
from tasks.actions import events
from tasks.actions.routing import threads
from tasks.models import Effect, Event
from tasks.text import references


def join(event: Event, authority: Authority) -> str | None:
    """Set the Thread that the Event refers to, if any. If it answers a Task's message, return that Task's id."""
    among = authority.threads()
    answered = None
    thread_id = threads.named([event.subject], among) if event.subject else None
    if event.reply_to:
        ours = Effect.objects.filter(channel=event.source, external_id=event.reply_to)
        theirs = Event.objects.filter(digest=events.digest(event.source, event.reply_to, event.user))
        parent = ours.first() or theirs.first()
        if parent:
            thread_id = thread_id or parent.thread_id
            answered = parent.task_id
    # A subject with its own number, such as an issue, is its own topic, whatever else it mentions.
    if not thread_id and len(references.names_of(event.subject)) == 1:
        thread_id = threads.named(references.mentioned_in(event.text), among)
    if not thread_id and event.subject:
        thread_id = threads.begin(event.project, event.text or event.subject, like=event).id
    event.thread_id = thread_id
    if thread_id:
        add_names(event)
    return answered


def add_names(event: Event) -> None:
    """Let later messages find the Event's Thread by the Event's subject and links."""
    assert event.thread_id
    subject = references.names_of(event.subject) if event.subject else []
    if names := [*subject, *references.links_in(event.text)]:
        threads.name(event.thread_id, names)


class Conversations:
    """The recent messages of a batch's conversations, each with its Thread. `add` keeps them up to date."""

    def __init__(self, batch: Sequence[Event], authority: Authority) -> None:
        self.earlier: dict[str, list[Event]] = {}
        for first in batch:
            if first.conversation and first.conversation not in self.earlier:
                placed = Event.objects.filter(
                    authority.tasks(), first.same_conversation(), private=first.private, id__lt=first.id
                )
                newest = placed.only("author", "text", "time", "thread", "created_at").order_by("-id")
                self.earlier[first.conversation] = list(newest[: matching.WINDOW])[::-1]
        self._messages = {name: list(map(_message, earlier)) for name, earlier in self.earlier.items()}

    def candidates(self, event: Event) -> list[str]:
        if event.thread_id:
            return [event.thread_id]
        return matching.candidates(_message(event), self._messages.get(event.conversation, []))

    def likeliest(self, event: Event) -> str | None:
        return event.thread_id or matching.match(_message(event), self._messages.get(event.conversation, []))

    def add(self, event: Event) -> None:
        if event.conversation in self._messages:
            self._messages[event.conversation].append(_message(event))


def _message(event: Event) -> matching.Message:
    return matching.Message(event.author, event.text[:1000], event.time.timestamp(), event.thread_id or "")

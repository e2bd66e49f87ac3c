"""Decide what an Event's author may see, start or steer."""

from dataclasses import dataclass

from django.db.models import Q

from tasks.access import Level
from tasks.actors import Actor
from tasks.models import API, DEFAULT_PROJECT, Event, Verdict


@dataclass(frozen=True)
class Authority:
    """The rights behind an Event. A batch has only one Authority, so no Event can borrow another's rights."""

    # The visible Projects, each with whether work may be started and steered there. None means all Projects.
    projects: frozenset[tuple[str, bool]] | None
    # Private messages may be shown only in their own conversation.
    private_conversation: Q | None
    # Outsiders read the answers, so only public Threads are visible.
    public_only: bool

    @classmethod
    def of(cls, event: Event, actor: Actor) -> "Authority":
        private = event.same_conversation() if event.private else None
        # A channel's messages stay in the channel's Project, unless a person addresses the agent.
        if not event.asks and not (event.source == API and event.project.name == DEFAULT_PROJECT):
            levels = {event.project.name: actor.level(event.project.name)}
        elif actor.is_admin:
            return cls(None, private, event.public)
        else:
            levels = actor.levels
        projects = frozenset((name, level >= Level.OPERATOR) for name, level in levels.items() if level)
        return cls(projects, private, event.public)

    @property
    def reaches_any(self) -> bool:
        return self.projects is None or bool(self.projects)

    @property
    def may_act_anywhere(self) -> bool:
        return self.projects is None or any(acts for _, acts in self.projects)

    def within(self, project: str = "project__name") -> Q:
        return Q() if self.projects is None else Q(**{f"{project}__in": [name for name, _ in self.projects]})

    def may_act(self, project: str) -> bool:
        return self.projects is None or (project, True) in self.projects

    def threads(self) -> Q:
        return self._visible("")

    def tasks(self) -> Q:
        return self._visible("thread__")

    def _visible(self, thread: str) -> Q:
        seen = Q(**{f"{thread}private": False})
        if self.public_only:
            seen &= Q(**{f"{thread}public": True})
        if self.private_conversation:
            # Leave out the Threads that a message was only forwarded to: they belong to other people.
            passed_on = Q(verdict__in=[Verdict.DELIVERED, Verdict.FORWARDED, Verdict.OBEYED])
            own = Event.objects.filter(self.private_conversation, ~passed_on, private=True).values("thread")
            seen |= Q(**{f"{thread}id__in": own, f"{thread}private": True})
        return self.within() & seen

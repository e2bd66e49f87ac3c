"""How far an Event's authority reaches."""

from dataclasses import dataclass

from django.db.models import Q

from tasks.access import Level
from tasks.actors import Actor
from tasks.models import API, DEFAULT_PROJECT, Event


@dataclass(frozen=True)
class Standing:
    """Events share a batch only if this is the same for all, so none can borrow another's rights or sight."""

    # The Projects in reach, each with whether work may be started and steered there. None is all of them.
    projects: frozenset[tuple[str, bool]] | None
    # What was said in private may be shown only to the conversation that it was said in.
    in_private: Q | None

    @classmethod
    def of(cls, event: Event, actor: Actor) -> "Standing":
        private = event.same_conversation() if event.private else None
        # A channel's talk stays in the channel's Project, unless a person turns to the agent.
        if not event.asks and not (event.source == API and event.project.name == DEFAULT_PROJECT):
            levels = {event.project.name: actor.level(event.project.name)}
        elif actor.is_admin:
            return cls(None, private)
        else:
            levels = actor.levels
        return cls(frozenset((name, level >= Level.OPERATOR) for name, level in levels.items() if level), private)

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
        return self._sees("")

    def tasks(self) -> Q:
        return self._sees("thread__")

    def _sees(self, thread: str) -> Q:
        seen = Q(**{f"{thread}private": False})
        if self.in_private:
            own = Event.objects.filter(self.in_private, private=True).values("thread")
            seen |= Q(**{f"{thread}id__in": own})
        return self.within() & seen

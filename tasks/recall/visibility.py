"""Decide which Passages a person, a Task or an answer to an Event may recall."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from tasks import audiences
from tasks.actors import Actor
from tasks.models import API, Event, Passage, Project, Task

# The same test as `RecallAccess.passages`, for a Passage called `p`.
VISIBLE_SQL = """(p.project_id IS NULL AND %(member)s OR p.project_id = ANY(%(projects)s))
    AND p.private_to = ANY(%(audiences)s) AND (p.expires_at IS NULL OR p.expires_at > statement_timestamp())"""


@dataclass(frozen=True)
class RecallAccess:
    """The Projects and the audience that limit a search. The organisation's Passages need at least one Project."""

    projects: list[int]
    audience: str = audiences.TEAM

    @classmethod
    def of_person(cls, actor: Actor) -> "RecallAccess":
        projects = Project.objects.filter(actor.within(project="name")).values_list("id", flat=True)
        return cls(list(projects), f"user:{actor.user.pk}" if actor.user else audiences.TEAM)

    @classmethod
    def of_task(cls, task: Task) -> "RecallAccess":
        """A Task recalls only from its own Project, since all that Project's members can read what the Task read."""
        return cls([task.project_id], task.audience)

    @classmethod
    def of_event(cls, event: Event) -> "RecallAccess":
        """An answer in a group is read by people who may not see the asker's other Projects."""
        projects = cls.of_person(event.actor()).projects
        is_alone = event.private and (event.source == API or not event.place)  # A direct message has no place.
        return cls([each for each in projects if is_alone or each == event.project_id], event.audience)

    @property
    def parameters(self) -> dict[str, Any]:
        return {
            "projects": self.projects,
            "audiences": audiences.readable_by(self.audience),
            "member": bool(self.projects),
        }

    def passages(self) -> QuerySet[Passage]:
        return Passage.objects.filter(
            Q(project__in=self.projects) | (Q(project=None) if self.projects else Q()),
            Q(expires_at=None) | Q(expires_at__gt=Now()),
            audience__in=audiences.readable_by(self.audience),
        )

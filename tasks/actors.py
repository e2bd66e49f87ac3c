"""Who does a thing, and with what rights: a person, or a part of the platform."""

from dataclasses import dataclass
from functools import cached_property

from django.contrib.auth.models import User
from django.db.models import Q

from tasks.access import Level, levels_of
from tasks.errors import Forbidden


@dataclass(frozen=True)
class Actor:
    name: str
    user: User | None = None
    # A Project and a level that a channel vouches for, such as write access to a repository.
    granted: tuple[str, Level] | None = None
    is_platform: bool = False

    @classmethod
    def of(cls, user: User) -> "Actor":
        return cls(user.get_username(), user)

    @property
    def is_admin(self) -> bool:
        return self.user is not None and self.user.is_superuser and self.user.is_active

    @cached_property
    def levels(self) -> dict[str, Level]:
        levels = levels_of(self.user) if self.user else {}
        if self.granted and self.granted[1] > levels.get(self.granted[0], Level.NONE):
            levels[self.granted[0]] = self.granted[1]
        return levels

    def level(self, project: str) -> Level:
        return Level.ADMIN if self.is_admin or self.is_platform else self.levels.get(project, Level.NONE)

    def require(self, level: Level, project: str) -> None:
        if self.level(project) < level:
            raise Forbidden(f"{self.name} needs to be in the group {project}:{level} for that; ask an admin.")

    def within(self, level: Level = Level.VIEWER, project: str = "project__name") -> Q:
        """A filter for the rows of the Projects in which this actor has the level."""
        if self.is_admin or self.is_platform:
            return Q()
        return Q(**{f"{project}__in": [name for name, held in self.levels.items() if held >= level]})


WORKER = Actor("worker", is_platform=True)
SWEEP = Actor("sweep", is_platform=True)
EXECUTOR = Actor("executor", is_platform=True)
INSTALLER = Actor("installer", is_platform=True)
ROUTER = Actor("router", is_platform=True)
OUTBOX = Actor("outbox", is_platform=True)

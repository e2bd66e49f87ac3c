"""Who may do what in a Project. Each level is a Django group, such as `shop:operator`, and includes those below it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from django.contrib.auth.models import User


class Level(IntEnum):
    NONE = 0
    VIEWER = 1  # sees its Tasks, and may ask about them
    OPERATOR = 2  # starts and steers Tasks
    APPROVER = 3  # decides Approvals
    ADMIN = 4  # decides those that were escalated, and manages its members

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Scope:
    """The most that an API token may do. Rows that it causes keep a copy, as text such as `operator:shop,docs`."""

    level: Level = Level.ADMIN
    # With none named, all of its owner's.
    projects: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.level!s}:{','.join(self.projects)}"

    @classmethod
    def read(cls, text: str) -> "Scope | None":
        level, _, projects = text.partition(":")
        return cls(Level[level.upper()], tuple(filter(None, projects.split(",")))) if text else None

    def narrow(self, levels: dict[str, Level]) -> dict[str, Level]:
        return {name: min(held, self.level) for name, held in levels.items() if name in (self.projects or levels)}


def group_names(project: str) -> dict[str, Level]:
    return {f"{project}:{level}": level for level in Level if level}


def levels_of(user: User) -> dict[str, Level]:
    """A person's level in each Project that they belong to, by its name."""
    return levels_in(user.groups.values_list("name", flat=True) if user.is_active else ())


def levels_in(groups: Iterable[str]) -> dict[str, Level]:
    levels: dict[str, Level] = {}
    for group in groups:
        project = group.rpartition(":")[0]
        if level := group_names(project).get(group):
            levels[project] = max(level, levels.get(project, Level.NONE))
    return levels
